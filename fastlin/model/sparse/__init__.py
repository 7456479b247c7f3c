"""The kind of model for very many labels: each feature has weights for a few classes."""
