"""The builders of the tables in the docs, each named as the marker that it fills."""
