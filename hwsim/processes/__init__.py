"""The simulated machine in real time: one small shell for each process."""
