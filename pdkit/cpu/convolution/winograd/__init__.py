"""Dense layers with fewer multiplications. docs/algorithms.md explains the method and its words."""
