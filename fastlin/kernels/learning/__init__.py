"""Losses, update rules, passes over rows, and the weighting of features."""
