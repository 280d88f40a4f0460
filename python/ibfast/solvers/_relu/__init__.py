"""Two ReLU layers as a convex program over patterns of active examples."""
