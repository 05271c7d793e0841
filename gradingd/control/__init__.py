"""Measurements to valve commands, with no I/O and no clock of its own."""
