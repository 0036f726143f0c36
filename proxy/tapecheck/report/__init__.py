"""A run's findings as text, JSON, Markdown, JUnit and HTML."""
