"""Adds messages to a bounded stream. `bound` says whether there is room, and `eviction` makes some."""
