"""Each benchmark's rules, and how to pack, check and score an entry."""
