"""Sampling, and the verdict on it."""
