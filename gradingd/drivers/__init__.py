"""Real cameras and a real PLC, as a machine that speaks the public protocol."""
