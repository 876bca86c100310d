"""Runs plans over an array namespace, with the scale carried beside the value."""
