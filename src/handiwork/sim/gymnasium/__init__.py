"""Gymnasium environments as a pool, and our tasks as Gymnasium environments."""
