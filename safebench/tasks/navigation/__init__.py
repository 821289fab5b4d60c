"""The fast engine's navigation tasks: Point and Car among hazards, vases and buttons."""
