"""RLBC (Strudel et al., arXiv 1908.00722): cloned skills, and a PPO master that chooses them.

Imports run from the learners (`cloning`, `master`) to the configs, `policy`, `networks`, `vision`.
"""
