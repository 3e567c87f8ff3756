"""Reads the user's objects, and finds a trigger's parameters in them as KEDA would."""
