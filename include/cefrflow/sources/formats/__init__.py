"""A reader for each format. Each turns one file into tables."""
