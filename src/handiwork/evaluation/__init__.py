"""Scoring policies under the benchmark's protocol."""
