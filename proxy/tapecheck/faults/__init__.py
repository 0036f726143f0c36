"""Failure fixtures: a recorded answer, bent into one of the ways in which a call goes wrong."""
