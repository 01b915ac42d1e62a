"""Makes example graphs that match a rule's pattern and satisfy its guards."""
