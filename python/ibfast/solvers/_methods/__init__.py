"""Numerical methods. They propose answers, and only the checker accepts one."""
