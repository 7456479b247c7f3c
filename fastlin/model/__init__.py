"""The trained model: scoring, its file, calibration, explanation and compression."""
