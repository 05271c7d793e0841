"""Pydantic models of the TOML files."""
