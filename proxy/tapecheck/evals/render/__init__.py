"""The reports of eval and compare, for the terminal and as files."""
