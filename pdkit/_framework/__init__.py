"""Descriptors, dispatch, the epilogue and plans. Nothing here knows any one primitive."""
