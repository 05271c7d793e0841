"""A simulator of the packing-house machine."""
