"""Tune, Train and cluster submission. The only Ray imports."""
