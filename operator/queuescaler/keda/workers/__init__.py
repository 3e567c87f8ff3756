"""Reads the workers' command, for what it says of Celery or RQ."""
