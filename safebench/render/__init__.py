"""Pictures and videos of what a trained policy does."""
