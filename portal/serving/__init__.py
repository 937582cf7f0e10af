"""This package runs the web server, the worker and the scheduler as processes."""
