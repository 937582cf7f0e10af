"""Answering a query with a report, from the summaries or from the detail."""
