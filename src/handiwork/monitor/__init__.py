"""Live views of metrics. `metrics.jsonl` stays the record."""
