"""Adapters for libraries, applied when each is imported."""
