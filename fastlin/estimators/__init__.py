"""The scikit-learn face of fastlin."""
