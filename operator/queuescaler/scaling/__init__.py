"""The decision: samples in, replica counts out. Pure, with time as an argument. Start at `decide.py`."""
