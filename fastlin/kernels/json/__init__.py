"""JSON lines: checking them, taking out their fields, and adding new ones."""
