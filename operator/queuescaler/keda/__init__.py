"""Turns ScaledObjects into QueueScalers. Start at `convert`.

The input     objects, values, parameters
The queues    triggers, lists, list_names, and the workers' command with its shell
The server    connection, address
The rest      replicas, metadata
The output    notes, render
"""
