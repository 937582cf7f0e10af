"""The formats of error logs: which lines make an event, what it says, and whose it is."""
