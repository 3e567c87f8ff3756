"""Connections to Redis, and the sampler. It only reads, and keeps no message body."""
