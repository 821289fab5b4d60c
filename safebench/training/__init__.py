"""The training loop, with its evaluation, selection, stopping and checkpoints."""
