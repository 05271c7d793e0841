"""Pictures of fruit: light, cameras and backgrounds."""
