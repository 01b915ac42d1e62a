"""Random programs, rewritten and compared with themselves. See docs/safety.md."""
