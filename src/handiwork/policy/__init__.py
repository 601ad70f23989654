"""Policies: their interface, their file format, and the built-in ones."""
