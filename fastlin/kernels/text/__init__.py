"""From UTF-8 to tokens, n-grams and bucket counts."""
