"""Turns ScaledObjects into QueueScalers. Start at `convert`.

It reads the `inputs` and the command of the `workers`. `metadata`, `redis` and `replicas` each write a part of the
manifest, and add to the `notes` for the user. `render` prints both.
"""
