"""Scales, calibration, ranges and agreement. It needs no model."""
