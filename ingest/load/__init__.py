"""Loading files: finding the log that each one is, and adding its new lines."""
