"""Other people's text, on a terminal."""


def printable(text: str) -> str:
    """No escape code in it reaches the terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
