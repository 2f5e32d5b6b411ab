"""Reductions, softmax and normalisation, which all summarise an array along some of its axes."""
