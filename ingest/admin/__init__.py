"""Admin pages for vhosts, and for looking into the ledger."""

from ingest.admin import ledger, vhosts

__all__ = ["ledger", "vhosts"]
