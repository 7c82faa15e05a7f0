"""Logs, the catalog and simulators become `Attempts`; splits; batches."""
