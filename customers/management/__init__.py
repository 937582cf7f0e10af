"""What `daybook` can do for people and logins."""
