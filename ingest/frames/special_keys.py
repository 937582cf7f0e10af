"""The keys that stand for no logged value, and how a key of several parts is written."""

NONE = "(none)"
UNKNOWN = "(unknown)"
DIRECT = "(direct)"
BOTS = "(bots)"
SCANNERS = "(scanners)"  # bots that claim to be browsers
OTHER = "(other)"  # the tail of a list that is too long
MASKED = "(masked)"
NOT_LOGGED = "-"
SEPARATOR = "\x1f"  # no key holds a control character
SEVERAL = "\n"  # between the keys of a hit that has more than one
