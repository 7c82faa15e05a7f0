"""One `RunSpec` becomes one result, an epoch at a time. No Ray."""
