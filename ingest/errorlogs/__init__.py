"""Error logs from the parser on: events, where each belongs, and their store."""
