"""The page on which a person gives fruit its true grade."""
