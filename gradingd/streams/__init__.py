"""Recordings, videos and photo folders."""
