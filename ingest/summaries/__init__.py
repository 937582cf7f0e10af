"""Reading the detail of stale vhost-days, and replacing their summaries and their own lines."""
