"""What is read: pack-outs, what-ifs and explanations."""
