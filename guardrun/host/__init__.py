"""The machine. Nothing outside this package reads /proc or sends a signal."""
