"""How a report is refused."""


class BadQuery(Exception):
    """The message is for whoever asked."""
