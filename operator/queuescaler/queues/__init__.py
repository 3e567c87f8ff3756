"""Reads queues, and never writes to them."""
