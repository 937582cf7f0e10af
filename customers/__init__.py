"""Customers, their vhosts and people, and the one access guard."""
