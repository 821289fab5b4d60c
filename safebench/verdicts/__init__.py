"""What a cost limit means, and the mathematics of showing that it is kept."""
