"""A stream, its workers and their cluster on virtual time. Pure: no clock, no I/O, and a seed decides all chance.

Start at `world`, which is made of `components`. `behaviour` and `traffic` list what can be varied, and `scenario` plays
a whole workload against one of the `autoscalers`. `core` is the only place that calls the real decision core.
"""
