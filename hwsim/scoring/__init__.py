"""Where simulated fruit landed, against its true grade."""
