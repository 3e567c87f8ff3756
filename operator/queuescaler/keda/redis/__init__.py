"""Turns the Redis triggers into `spec.redis`: the server, and its queues. Start at `triggers`."""
