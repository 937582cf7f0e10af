"""Charts, laid out once for the dashboard, the HTML file and the PDF."""
