"""Other machines' files. Whatever goes wrong there is raised as an OSError."""

TIMEOUT_SECONDS = 20
