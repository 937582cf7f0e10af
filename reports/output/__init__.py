"""The forms that a report takes: tables, charts, files and HTTP responses."""
