"""Redacts, stores, matches and plays back recordings."""
