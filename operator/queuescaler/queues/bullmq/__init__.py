"""BullMQ 4 to 6, and Bull 4."""
