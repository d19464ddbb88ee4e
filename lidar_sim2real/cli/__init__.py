"""The command line: compose a config, call a verb."""
