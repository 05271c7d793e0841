"""A simulated PLC and camera in front of the machine, for `gradingd attach` to drive."""
