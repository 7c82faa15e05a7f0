"""Statistics, plots and the report, from the tables alone. No torch."""
