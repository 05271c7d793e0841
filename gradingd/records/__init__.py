"""The ledger, kept pictures, reports and the live page."""
