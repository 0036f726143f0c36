"""The user's checks and contracts, and what a request itself demands of its answer."""
