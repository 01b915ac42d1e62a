"""`compare` and `tune`: rules tried on a user's model."""
