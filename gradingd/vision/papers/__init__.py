"""The published methods: Recce et al., and the stem step of Ingrassia and Commis."""
