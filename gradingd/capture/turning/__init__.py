"""Several views of one fruit: how it turned between them, and the peel that each one shows."""
