"""Shows a study as text, Markdown, CSV, JSON or HTML."""
