"""Settings, URLs, the Celery app, the `daybook` command and its embedded services."""
