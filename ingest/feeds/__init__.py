"""Logs that servers send: `receiving` makes their bytes durable, and `taking` loads them as it would their files."""
