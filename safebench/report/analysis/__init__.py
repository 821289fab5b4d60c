"""From run folders to ranked rows and their statistics."""
