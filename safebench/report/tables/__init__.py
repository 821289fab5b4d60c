"""A report's tables, in each text format."""
