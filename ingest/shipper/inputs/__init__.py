"""This package gets the lines to send: from log files on this machine, or from other shippers through a relay."""
