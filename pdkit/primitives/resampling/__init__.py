"""Nearest and linear interpolation, at positions that a table gives for each axis."""
