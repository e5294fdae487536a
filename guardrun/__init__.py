"""A resource-guarded local test runner and daemon."""

__version__ = "0.1.0"
