"""What meta-learners share between training and acting. It runs on NumPy, or on `jax.numpy`."""
