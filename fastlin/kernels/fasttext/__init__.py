"""Running fastText's models. docs/format-fasttext.md defines what they compute."""
