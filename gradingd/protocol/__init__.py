"""What crosses a socket: the machine's public messages and the private jobs."""
