"""What the kinds that fastlin trains have in common, whether their weights are dense or sparse."""
