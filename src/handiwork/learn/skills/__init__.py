"""What skills and their master see, and their networks. One definition serves NumPy and JAX."""
