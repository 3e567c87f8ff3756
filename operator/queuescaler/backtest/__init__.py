"""Plays past traffic against simulated pods."""
