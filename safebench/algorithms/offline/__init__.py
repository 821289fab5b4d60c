"""Methods that learn from a fixed dataset."""
