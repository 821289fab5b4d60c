"""The command line, with related commands in one file."""
