"""Recordings and photo folders."""
