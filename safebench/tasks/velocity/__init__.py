"""The fast engine's velocity tasks: Gymnasium's v4 robots under a speed limit."""
