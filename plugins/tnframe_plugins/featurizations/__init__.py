"""The built-in featurizations."""
