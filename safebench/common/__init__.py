"""Plumbing that knows nothing of reinforcement learning. The reference engine's Python 3.10
imports `errors`, `names`, `processes` and `text` too.
"""
