"""Gymnasium environments as a `Simulator`, in this process or in workers.

The reference engine's workers run Python 3.10, NumPy 1 and Gymnasium 0.28, so `actions`, `copies`,
`costs`, `group`, `hosts`, `observations` and `worker` keep to what that stack has, as do the
modules that they import.
"""
