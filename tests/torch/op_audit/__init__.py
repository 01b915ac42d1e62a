"""Compares what the engine believes of each op and spelling with what PyTorch does."""
