"""Sweeps as jobs on a cluster that `ray up` started."""
