"""`gradingd feed`, which plays files into the running service."""
