"""Measures tapecheck beside bare aiohttp and its peers. Run it with `make bench`."""
