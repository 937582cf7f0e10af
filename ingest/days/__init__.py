"""The state of each vhost-day: whether it is stale or sealed, and the installation's time zone."""
