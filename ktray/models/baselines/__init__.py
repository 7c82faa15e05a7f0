"""Simple models that a neural one should beat."""
