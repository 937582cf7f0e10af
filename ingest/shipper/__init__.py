"""The shipper follows the logs on a web server and sends their lines to portals, relays or folders.

It also runs by itself, as one file, so it imports only the standard library and, by relative imports, its own modules.
Lines come from `inputs`, are offered as `streams`, and leave through `outputs`. `runner` puts these together.
"""
