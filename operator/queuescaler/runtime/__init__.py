"""The loop around the decision, and what turns a decision into a status."""
