"""Reading the events of error logs: on a page, in a terminal, through the API and as a file."""
