"""Turns ScaledObjects into QueueScalers."""
