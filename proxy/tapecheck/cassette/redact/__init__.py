"""Takes secrets out of a call before anything is written."""
