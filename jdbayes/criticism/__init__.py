"""Whether a fitted model could have made its data, and if not, in what way."""
