"""What tasks and run folders must call alike. The reference engine's workers import it too."""

TOTAL_COST = "cost"
"""The name of the one constraint of a run that limits the task's whole cost."""
