"""Methods that learn from the latest rollout."""
