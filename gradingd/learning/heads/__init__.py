"""The kinds of head that teach-in chooses among, and the novelty that goes with any of them."""
