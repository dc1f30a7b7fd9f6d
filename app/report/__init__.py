"""Presentation of results: tables, plots, exports and the HTML page. See docs/report.md."""
