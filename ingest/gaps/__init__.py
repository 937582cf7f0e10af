"""Finding the stretches of time for which logs are missing. `ingest.checking` drives it."""
