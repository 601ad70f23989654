"""Imitation learning: behaviour cloning, DAgger, and DAgger from camera images."""
