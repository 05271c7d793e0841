"""The processes of the running grader."""
