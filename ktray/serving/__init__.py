"""A saved model answers questions about students. No Ray."""
