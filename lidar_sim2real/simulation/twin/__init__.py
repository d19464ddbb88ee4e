"""A digital twin of a fixed site, fitted to its unlabelled frames."""
