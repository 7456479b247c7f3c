"""The shapes that labels come in, and the signs that they were misread."""
