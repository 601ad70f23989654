"""Meta-RL: RL², MAML and PEARL."""
