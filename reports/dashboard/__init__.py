"""The dashboard: one page of figures, a chart and cards, with all its state in the URL."""
