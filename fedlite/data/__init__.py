"""Data sets, and the ways to deal them out to clients."""
