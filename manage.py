#!/usr/bin/env python3
"""The `daybook` command, run from a checkout."""

from portal.cli import main

if __name__ == "__main__":
    main()
