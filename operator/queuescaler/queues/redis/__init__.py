"""Finds a Redis and connects to it."""
