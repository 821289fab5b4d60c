"""Collectors and buffers."""
