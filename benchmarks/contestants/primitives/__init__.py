"""The contestants. Each has a function for every ``Workload.call``, and allocates its result."""
