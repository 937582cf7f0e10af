"""Parsing a batch of new lines, and writing its archive, detail and event files."""
