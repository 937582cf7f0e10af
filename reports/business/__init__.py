"""Business figures beside the traffic, and monthly usage for billing.

Figures: `sheets` turns a file into cells, `layout` finds the table in them, and `days` and `amounts` read its dates and
numbers. `reading` leads those steps, and `storing` previews and stores the result.

Usage: `accounts` says whose each vhost-day is, `usage` and `bandwidth` count it, and `billing` writes the file.
"""
