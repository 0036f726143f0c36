"""Loads the settings and joins flags, variables and the config file."""
