"""Pools of simulated environments."""
