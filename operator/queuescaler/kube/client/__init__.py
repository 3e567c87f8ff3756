"""Talks to the API server, and keeps a cache of what is watched."""
