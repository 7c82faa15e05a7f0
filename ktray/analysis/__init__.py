"""Statistics, plots and the report, from a result folder alone. No torch and no Ray."""
