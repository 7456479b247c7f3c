"""How well a model does on labelled rows: metrics, thresholds and the report."""
