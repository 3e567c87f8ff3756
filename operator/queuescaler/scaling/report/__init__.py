"""What a decision tells people and producers."""
