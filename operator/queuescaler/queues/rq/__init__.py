"""Reads RQ's queues, registries and workers."""
