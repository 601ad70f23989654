"""The networks of the skills and of the master. They act with NumPy and train with JAX."""
