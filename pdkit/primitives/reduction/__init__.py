"""Sums, means and extremes along some axes."""
