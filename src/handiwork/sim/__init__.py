"""Pools of simulated environments."""

from handiwork.sim import sources  # noqa: F401  (it must see each file before Python reads it)
