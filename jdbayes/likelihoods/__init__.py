"""Densities of transitions given `Dynamics`. Nothing here knows of priors."""
