"""Pixels to views: finding the fruit in mirror frames and photos, and checking the picture."""
