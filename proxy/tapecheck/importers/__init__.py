"""Turns other tools' recordings into cassettes."""
