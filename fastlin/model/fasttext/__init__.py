"""fastText's own models: read from its files, and run with its answers."""

MAGIC = (793712314).to_bytes(4, "little")  # How each of its files starts.
