"""Linear algebra on tree-shaped networks, on NumPy."""
