"""Holds the clauses of rules/torch/meanings/ against PyTorch."""
