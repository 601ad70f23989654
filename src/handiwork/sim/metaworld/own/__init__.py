"""A user's own task: reading its file, an environment like the stock ones, and compiled code."""
