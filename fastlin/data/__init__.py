"""Reading and writing corpora, and holding hashed rows in memory or on disk."""
