"""The training of networks on label images. Teach-in needs none of it."""
