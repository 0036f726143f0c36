"""The stand-in provider, a tiny app, and the tour that takes them through all three modes."""
