"""The built-in algorithms, a folder for each family. `handiwork.registry` lists them."""
