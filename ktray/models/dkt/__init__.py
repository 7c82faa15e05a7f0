"""Deep knowledge tracing (Piech et al. 2015)."""
