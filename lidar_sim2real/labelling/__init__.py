"""Labels for a whole recording: its tracks, refitted to the points along them."""
