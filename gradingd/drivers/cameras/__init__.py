"""Cameras: one thin back end for each library, behind one interface."""
