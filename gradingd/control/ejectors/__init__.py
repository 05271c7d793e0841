"""Jets and cups: when to switch one on, for how long, and what else that could touch."""
