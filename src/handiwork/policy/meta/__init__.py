"""Policies that adapt to a task from their own episodes."""
