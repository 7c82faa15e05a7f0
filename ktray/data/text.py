"""Bytes become text. Cheap to import."""


def decode(content: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32 as a byte-order mark says; with none, UTF-8 or else Western Windows text."""
    if content.isascii():  # Nothing to decode, and the import takes longer than reading most files.
        return content.decode()
    from bs4.dammit import UnicodeDammit

    return UnicodeDammit(content, user_encodings=["utf-8", "windows-1252", "latin-1"]).unicode_markup or ""
