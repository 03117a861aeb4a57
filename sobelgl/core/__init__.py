"""Samples, axes, threads and errors: what every layer shares."""
