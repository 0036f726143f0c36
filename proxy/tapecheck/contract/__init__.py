"""Shapes, drift rules and checks. Nothing here does I/O."""
