"""Policies that act on camera frames."""
