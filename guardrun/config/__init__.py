"""Settings: declared once, gathered in layers, validated, then frozen."""
