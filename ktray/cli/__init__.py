"""Parse, call, print. Heavy imports are lazy."""
