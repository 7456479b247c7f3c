"""A model that learns from a few labelled rows, and from many that a teacher labels."""
