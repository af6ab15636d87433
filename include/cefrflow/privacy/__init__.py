"""Erasure, from the request to the last copy."""
