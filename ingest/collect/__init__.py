"""Getting logs without being asked: from the sources, and from servers that send them."""
