"""Joins a prior and a likelihood into a density fit for NUTS: coordinates, mode and resolution."""
