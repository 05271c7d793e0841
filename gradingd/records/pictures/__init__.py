"""The writers of kept views and recordings, which all give way to grading and to the ledger."""
