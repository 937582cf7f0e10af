"""The summariser, which turns a frame of hits into totals and lists."""
