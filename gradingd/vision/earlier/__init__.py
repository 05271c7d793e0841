"""What only models of formats 1 to 4 need. Their weights fix every formula here."""
