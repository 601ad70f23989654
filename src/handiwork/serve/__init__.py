"""Answering Kinitro's or openpi's clients with a policy."""
