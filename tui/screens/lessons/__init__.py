"""The lessons. Each is a Markdown file in text/, and a module of the same name in figures/."""
