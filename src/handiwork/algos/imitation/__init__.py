"""Learning from a teacher: behaviour cloning and DAgger."""
