"""ktray's own model, in which a right answer can never lower a prediction."""
