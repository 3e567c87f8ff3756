"""The options and the work of each command."""
