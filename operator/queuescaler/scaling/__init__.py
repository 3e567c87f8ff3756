"""The decision: samples in, replica counts out. Pure, with time as an argument.

Start at `scaler.py`. `knowledge.py` feeds the learners, `sizing.py` does the sum, and `rules.py` may overrule it.
"""
