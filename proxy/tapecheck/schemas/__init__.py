"""JSON Schemas of the config, the cassette and the report. `python -m tapecheck.schemas` writes them anew."""
