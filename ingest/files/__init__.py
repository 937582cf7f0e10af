"""Finding and reading log files, and the store in which Daybook keeps its own files."""
