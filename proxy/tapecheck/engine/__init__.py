"""A run from start to verdict."""
