"""Checks, errors, storage, progress and limits: no mathematics."""
