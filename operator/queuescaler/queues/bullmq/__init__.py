"""BullMQ 5 and 6."""
