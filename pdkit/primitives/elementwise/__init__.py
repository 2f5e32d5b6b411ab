"""The epilogue as a primitive of its own."""
