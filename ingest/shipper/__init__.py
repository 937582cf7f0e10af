"""The log shipper. It also runs by itself on web servers, so it imports only the standard library and its own files."""
