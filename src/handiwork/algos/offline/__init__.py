"""Offline reinforcement learning: IQL and TD3+BC, from stored episodes and their rewards."""
