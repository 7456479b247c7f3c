"""From texts to weighted rows: hashing, the bucket-to-row map, and weighting."""
