"""Fruit, drawn with what was found on it."""
