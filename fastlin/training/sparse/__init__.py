"""Training for very many labels."""
