"""The Kinitro agent protocol, over Cap'n Proto: its messages, and a client."""

VALUE_KEY = "__value__"  # V2's name for a bare array
