"""Run the `daybook` command as `python -m portal`, which is how `up` starts its children."""

from portal.cli import main

main()
