"""Admin pages for vhosts, servers and sources, and for looking into the ledger."""

from ingest.admin import feeds, ledger, sources, vhosts

__all__ = ["feeds", "ledger", "sources", "vhosts"]
