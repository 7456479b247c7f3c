"""The one path from examples to a model, for texts and matrices, here or on a cluster."""
