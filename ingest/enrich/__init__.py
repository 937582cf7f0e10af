"""What a logged value means, worked out once for each distinct value."""
