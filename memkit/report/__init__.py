"""Shows a study as text, Markdown, CSV or JSON."""
