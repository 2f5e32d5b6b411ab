"""The process: its threads, its caches and what it reports about itself."""
