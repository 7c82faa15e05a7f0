"""What each figure shows, as plain data. `ktray.analysis.drawing` draws it."""
