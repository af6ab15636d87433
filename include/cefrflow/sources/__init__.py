"""Finds input files and reads them as people really save them."""
