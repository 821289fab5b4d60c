"""Playing a frozen policy. Nothing here imports torch."""
