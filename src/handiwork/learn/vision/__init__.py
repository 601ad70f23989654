"""Learning from camera frames: what DAgger, PPO and behaviour cloning share."""
