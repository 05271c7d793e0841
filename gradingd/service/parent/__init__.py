"""The parent process: it keeps the others running, and does the work that may have to wait."""
