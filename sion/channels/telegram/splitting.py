"""Long text as messages that fit, measured in UTF-16 units as messengers measure it."""

from collections.abc import Iterator

from wcwidth import iter_graphemes


def utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def split_text(text: str, units_max: int) -> list[str]:
    """Chunks that join to `text`. Escape it first: a backslash stays with what follows it.

    A chunk ends after a line, or else after a word, if that leaves it at least half full.
    """
    if units_max < 2:
        raise ValueError("one character can take two units")
    chunks, start = [], 0
    while start < len(text):
        # One character more than can fit shows whether the last grapheme goes on.
        window = text[start : start + units_max + 1]
        chunks.append(window[: _first_end(window, units_max)])
        start += len(chunks[-1])
    return chunks


def _first_end(text: str, units_max: int) -> int:
    if utf16_length(text) <= units_max:
        return len(text)
    end = units = line_end = word_end = 0
    for piece in _pieces(text):
        if (units := units + utf16_length(piece)) > units_max:
            break
        end += len(piece)
        if piece.isspace() and 2 * units >= units_max:
            word_end, line_end = end, end if piece.endswith("\n") else line_end
    return line_end or word_end or end or _characters_within(text, units_max)


def _pieces(text: str) -> Iterator[str]:
    graphemes = iter_graphemes(text)
    for grapheme in graphemes:
        yield grapheme + next(graphemes, "") if grapheme == "\\" else grapheme


def _characters_within(text: str, units_max: int) -> int:
    """For a grapheme that no message holds."""
    while (excess := utf16_length(text) - units_max) > 0:
        text = text[: -max(excess // 2, 1)]
    return len(text)
