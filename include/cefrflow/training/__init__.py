"""What all trainers share: examples, splits, the tuning loop, calibration and evaluation."""
