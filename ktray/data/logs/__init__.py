"""Users' files become `Attempts`."""
