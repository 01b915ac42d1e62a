"""Applies a rule to an example, runs the graph before and after, and compares the results."""
