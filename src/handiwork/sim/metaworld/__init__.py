"""Meta-World: the native simulator, and the stock one behind the same interface."""
