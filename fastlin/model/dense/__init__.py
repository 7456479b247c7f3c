"""The kind of model that fastlin trains: a weight for each feature and class."""
