"""Reads the manual."""

import re

from box import PROJECT


def page(name):
    return (PROJECT / name).read_text()


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
