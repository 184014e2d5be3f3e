"""A checkout service."""
