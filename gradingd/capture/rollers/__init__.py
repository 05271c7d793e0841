"""Fruit that passes a camera: finding it in each frame, and following it to the next."""
