"""Reading corpora and writing scored rows. No other package opens a data path."""
