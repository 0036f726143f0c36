"""The proxy and its modes."""
