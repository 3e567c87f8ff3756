"""Say how long a message may wait. QueueScaler measures the rest."""

__version__ = "0.3.0"
