"""Plays past traffic against simulated pods.

`from_streams.py`, `from_counters.py` and `from_recording.py` each give a `History`.
`compare.py` plays it, and `report.py` prints it.
"""
