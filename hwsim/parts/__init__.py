"""The parts that both kinds of machine are built from."""
