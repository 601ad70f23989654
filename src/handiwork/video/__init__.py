"""Videos of policies: filming episodes, laying them out, and encoding them."""
