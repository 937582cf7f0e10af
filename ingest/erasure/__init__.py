"""Erasing vhosts, and keeping them erased."""
