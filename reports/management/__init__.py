"""What `daybook` can do with reports."""
