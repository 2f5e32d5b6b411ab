"""The maximum or the average of each window."""
