"""The papers' machine: impeller, flight, chamber, belt and jets."""
