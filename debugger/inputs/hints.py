"""Names as a last hint, for what the graph does not say."""

import re

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


def says(name: str, words: str) -> bool:
    """Whether a name holds one of these words, whole or in the plural. `grayscale_image` holds no "scale"."""
    found = {word.lower() for word in _WORD.findall(name)}
    return any(word in found or f"{word}s" in found for word in words.split())
