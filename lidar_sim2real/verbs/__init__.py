"""Each verb of the command line, as a Python function."""
