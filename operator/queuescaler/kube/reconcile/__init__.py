"""Carries out the decisions for each QueueScaler."""
