"""Fast physics: the same scenes and states as exact physics, advanced with less work."""
