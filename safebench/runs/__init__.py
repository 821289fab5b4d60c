"""The run folder's format: the only code that reads or writes it."""
