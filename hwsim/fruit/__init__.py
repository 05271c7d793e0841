"""Seeded fruit: bodies, peel, defects and crops."""
