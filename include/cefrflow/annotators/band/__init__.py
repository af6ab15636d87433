"""IELTS bands for essays."""
