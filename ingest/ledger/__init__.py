"""Changing the ledger: the record in Postgres of what is loaded, under which names, and what is erased."""
