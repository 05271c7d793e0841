"""A pack-out as people and programs get it: text, JSON, CSV and HTML."""
