"""The data as every method sees it: labels, losses, bases and rows."""
