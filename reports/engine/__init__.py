"""Answering a query with a report, from the summaries or from the detail.

`query.parse` reads what was asked, and `report.run` answers it. It takes numbers from one of the `sources`, has each of
the `sections` make its rows, and adds the `shortfalls`. To add a section, see `sections`.
"""
