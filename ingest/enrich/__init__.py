"""Work out what logged values mean: the browser of an agent, the place of an address, the path of a target.

Most functions here take a column of distinct values and return a column of the same length. To report such a value,
name its function in a dimension: see `ingest.counting`.
"""
