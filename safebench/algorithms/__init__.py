"""The learning methods, one file each, and the parts that they share."""
