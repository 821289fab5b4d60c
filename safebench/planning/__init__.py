"""From what the user gave to a checked `RunConfig`. Nothing here imports torch."""
