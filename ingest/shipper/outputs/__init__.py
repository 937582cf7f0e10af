"""This package delivers lines to each destination, which is a portal, a relay or a local folder."""
