"""A reader for each format. Each yields batches of texts and labels."""
