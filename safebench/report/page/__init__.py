"""A report's web page."""
