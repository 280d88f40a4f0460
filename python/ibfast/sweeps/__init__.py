"""Runs a function over a grid, on local cores or a cluster, and keeps what has finished."""
