"""Training, feature search and evaluation."""
