"""Small tools for Polars frames and for text, which know nothing of logs."""
