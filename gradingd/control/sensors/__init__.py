"""What the sensors of one line say, each held against the others."""
