"""Logs that servers send: `inbox` makes their bytes durable, and `feed_loader` loads them as it would their files."""
