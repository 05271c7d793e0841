"""Views to measurements: histograms, masks, the stem, colour and the taught score."""
