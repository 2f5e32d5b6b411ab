"""Filters that are a product of one filter for each axis."""
