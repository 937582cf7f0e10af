"""This app makes one installation of the others, with its settings, URLs, `daybook` command and services."""
