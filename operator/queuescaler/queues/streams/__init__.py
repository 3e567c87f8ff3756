"""Samples Redis Streams. It keeps no message body."""
