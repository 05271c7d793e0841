"""What is written: the log, the ledger, kept views and recordings."""
