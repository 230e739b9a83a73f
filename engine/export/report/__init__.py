"""A study's report: Markdown, CSV and SVG. docs/scoring.md describes the files."""
