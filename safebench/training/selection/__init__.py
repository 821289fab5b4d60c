"""Checks, the choice of the best policy, and early stopping. `selector` ties them together."""
