"""Hybrid inverse RL (Ren et al., arXiv 2402.08848): HyPE, HyPER and their baselines."""
