"""PyTorch's ops as the engine sees them: their names, declarations and decompositions."""
