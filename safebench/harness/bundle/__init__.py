"""A paper's supplement: one zip file from which a reader can train and report everything again."""
