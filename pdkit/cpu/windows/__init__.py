"""Pooling and resampling on the CPU. Both go along one axis at a time, over a box that stays in cache."""
