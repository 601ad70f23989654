"""Answering the Kinitro agent protocol with a policy."""
