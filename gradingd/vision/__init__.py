"""Pixels to measurements, as functions of arrays."""
