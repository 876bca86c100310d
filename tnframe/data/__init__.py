"""Readers of users' data, and seeded splits."""

from tnframe.data.examples import Dataset, Examples
from tnframe.data.sources import is_table, read

__all__ = ["Dataset", "Examples", "is_table", "read"]
