"""What `daybook` can do with logs, and what those subcommands share."""
