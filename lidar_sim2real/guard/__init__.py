"""Forbidden frames and provenance: the only door from real files to anything fitted."""
