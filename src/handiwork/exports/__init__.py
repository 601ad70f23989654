"""Writing a trained policy in forms that act without handiwork installed."""
