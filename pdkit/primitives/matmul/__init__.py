"""The matrix product: its descriptor, reference, operations, function and layer."""
