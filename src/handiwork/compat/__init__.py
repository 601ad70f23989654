"""The command lines of the tools that handiwork replaces, as tables."""
