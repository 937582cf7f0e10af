"""Each module here is a subcommand of `daybook`, under the module's name."""
