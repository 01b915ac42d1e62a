"""`check --prove`. docs/prove.md says what a verdict means, and prover.py how one is reached."""
