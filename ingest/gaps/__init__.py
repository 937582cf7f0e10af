"""Finding the stretches of time for which logs are missing. `ingest.gaps.verdicts` drives it."""
