"""Word vectors: learned from unlabelled text, taken from an encoder, or read from a file."""
