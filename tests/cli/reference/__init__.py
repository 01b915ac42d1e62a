"""A slow, obvious matcher that defines the right answer, and random rules and graphs to try it on.

It shares no code with the engine. `graphs` and `patterns` are the data, `matching` lists a
pattern's matches, `rewriting` runs rules, and `generate` makes the cases.
"""
