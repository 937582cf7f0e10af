"""The formats of error logs: which lines make an event, what it says, and whose it is.

`line_starts` reads the head of a line, and `event_lines` gathers lines into events. `event_rows` makes a row of each,
with its level and pattern from `descriptions`, and its site from `event_sites`. To read another server's error log, add
the pattern of its heads to `line_starts`.
"""
