"""Pipeline: passes that may change a module's signature, run outside torch.compile."""
