"""`train master`: PPO over the choice of a skill."""
