"""The library for production and unit tests. What is public is in `tapecheck.__all__`."""
