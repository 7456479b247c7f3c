"""JSON: an object on each line, or an array of objects."""
