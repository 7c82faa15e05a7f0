"""The jobs, as functions. The command line and notebooks both call these."""
