"""From log files to daily summaries: archive, ledger, detail and summariser."""
