"""The networks that turn a pair of scans into flow."""
