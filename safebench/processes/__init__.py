"""Child processes, and the link to Ray."""
