"""Videos of policies: rendering episodes, laying them out, and encoding them."""
