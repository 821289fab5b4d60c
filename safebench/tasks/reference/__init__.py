"""The original Safety-Gymnasium, in a side environment on its own pins."""
