"""From daily summaries to a report, in the terminal, the API and the dashboard."""
