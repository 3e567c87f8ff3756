"""Answers questions from the cluster: a status, a permission."""
