"""Admin pages for vhosts, servers and sources, and for looking into the ledger."""

from ingest.admin import ledger, sources, vhosts

__all__ = ["ledger", "sources", "vhosts"]
