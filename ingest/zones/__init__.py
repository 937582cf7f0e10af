"""The rules of time zones, and where they make a vhost's days begin and end."""
