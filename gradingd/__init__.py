"""A real-time orange grader."""
