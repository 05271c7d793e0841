"""What the shipped networks learn from. Only scripts/train-model needs it."""
