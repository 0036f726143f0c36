"""Loads the settings and joins flags, variables and the config file."""

OWN_URL = "TAPECHECK_URL"  # tells a command, and a tapecheck inside it, that it runs under a proxy
