"""Renderings of records and of the machine: text, Markdown and HTML."""
