"""Say how long a message may wait. QueueScaler measures the rest."""

__version__ = "0.1.0"
