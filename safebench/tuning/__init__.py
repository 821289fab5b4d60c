"""Searching for each method's settings, on seeds that are not reported."""
