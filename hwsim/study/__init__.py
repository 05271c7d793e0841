"""Sizing a machine in virtual time, with the real scheduler."""
