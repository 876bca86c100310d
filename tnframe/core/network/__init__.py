"""Graphs of tensors and orders of contraction. Nothing here holds an array."""
