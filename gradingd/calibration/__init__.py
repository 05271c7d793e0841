"""Measure a rig from frames of a plain ball."""
