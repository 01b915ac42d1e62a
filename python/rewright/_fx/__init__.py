"""Reading an FX graph into the engine, typing its nodes, and writing the engine's edits back."""
