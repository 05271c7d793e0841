"""The trade's machine: carriers, rollers, the overhead camera, the load cell and cups."""
