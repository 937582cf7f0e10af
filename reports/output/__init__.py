"""The forms that a report takes: tables, charts, files and HTTP responses.

To add an output format, see `renderers`.
"""
