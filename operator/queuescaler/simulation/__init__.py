"""A stream, its workers and their cluster on virtual time. Pure: no clock, no I/O, and a seed decides all chance.

Start at `world.py`. `behaviour.py` lists what can be varied, `scenario.py` plays a whole workload, and `core.py` is the
only place that calls the real decision core.
"""
