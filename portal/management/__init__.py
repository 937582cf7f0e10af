"""This package holds the subcommands that run, check and look after a whole installation."""
