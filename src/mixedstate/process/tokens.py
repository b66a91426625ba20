"""Reading sequences of tokens as people keep them: in text, in a .npy file, or in Python."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

Tokens = tuple[list[np.ndarray], tuple[str, ...]]  # the sequences of ids, and the name of each id
Line = tuple[int, str]  # its number in the file, and its text

MAX_TEXT_BYTES = 2**28
MAX_TOKENS = 2**28
MAX_ID = 2**20
_SEPARATORS = re.compile(r"[\s,;|]+")
_WORDS = re.compile(r""""([^"]+)"|'([^'\s,]+)'|([^\s,;|\[\]"]+)""")
_WHOLE = re.compile(r"[-+]?\d+\.\d*(e[-+]?\d+)?|\de[-+]?\d\d?", re.IGNORECASE)
_COMMENT = re.compile(r"#\s+[^\W\d_]{2}|```")
_MISSING = re.compile(r"nan?|n/a|null|none|[-+]?inf(inity)?|#[a-z/0]+[!?]?", re.IGNORECASE)
_SHORT = re.compile(r".|\D?\d{1,6}")
_TITLE_LINES = 3


def read_tokens(path: str | Path, symbols: Sequence[str] | None = None, letters: bool | None = None) -> Tokens:
    """The sequences in a text or .npy file, as arrays of ids, and their alphabet.

    Text has one sequence a line, as a string of letters or as symbols between spaces, commas, semicolons or
    bars. A single column is one sequence. Empty lines, `# comments` and titles are skipped. A .npy file is
    [position] or [sequence, position], and its integers are ids.

    Args:
        path: The file.
        symbols: The alphabet. Any other token is an error. Left out, it is the symbols that occur, in order.
        letters: True makes every character a token, spaces too. False makes every word one.
    """
    path = Path(path).expanduser()
    if not path.is_file():
        raise ValueError(f"There is no file {str(path)!r}. Give a text or .npy file of tokens.")
    try:
        if path.suffix.lower() == ".npy":
            return as_tokens(_load_array(path), symbols)
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise ValueError(f"It is larger than {MAX_TEXT_BYTES >> 20} MiB. Give a part of it, or a .npy file.")
        return parse_tokens(path.read_text(encoding="utf-8-sig"), symbols, letters)
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as that, or as a .npy file.") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _load_array(path: Path) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(path, "r")
    except Exception as error:  # a damaged header raises whatever Python's own parser does
        raise ValueError(
            f"It is not a plain array ({error}). Use numpy.save on integers, or for sequences of unequal "
            "length, a text file with one a line."
        ) from None


def as_tokens(data: Any, symbols: Sequence[str] | None = None, letters: bool | None = None) -> Tokens:
    """Sequences and their alphabet, from a string, an array, or a list of sequences. Integers are ids."""
    if isinstance(data, str):
        return parse_tokens(data, symbols, letters)
    if isinstance(data, list | tuple) and len(data):
        if all(isinstance(item, str) for item in data):
            if letters is False or (not letters and _is_column(list(data), symbols)):
                return _numbered([(1, data)], symbols, "sequence")
            return parse_tokens("\n".join(data), symbols, letters)
        if all(isinstance(row, list | tuple) or np.ndim(row) for row in data):
            rows = [_array(row) for row in data]
            if any(row.ndim != 1 for row in rows):
                raise ValueError("Each sequence in a list must be [position]. Join the batches into one list.")
            flat = np.concatenate([row for row in rows if row.size] or rows)
            return _from_flat(flat, np.array([row.size for row in rows]), symbols)
    array = _array(data)
    if array.dtype.kind == "O" and array.ndim == 1 and all(isinstance(x, str | list | np.ndarray) for x in array):
        return as_tokens(array.tolist(), symbols, letters)
    if array.ndim not in (1, 2):
        raise ValueError(f"The tokens have shape {list(array.shape)}. They must be [position] or [sequence, position].")
    if array.size > MAX_TOKENS:
        raise ValueError(f"There are {array.size:,} tokens, and the limit is {MAX_TOKENS:,}. Give a part of them.")
    count = len(array) if array.ndim == 2 and array.shape[1] > 1 else 1  # a column is one sequence
    return _from_flat(array.ravel(), np.full(count, array.size // max(count, 1)), symbols)


def _array(data: Any) -> np.ndarray:
    return np.asarray(data.cpu() if hasattr(data, "cpu") else data)


def _from_flat(flat: np.ndarray, lengths: np.ndarray, symbols: Sequence[str] | None) -> Tokens:
    ends = np.cumsum(lengths)
    if flat.dtype.kind in "US" or not flat.size:
        return _numbered(list(enumerate(map(np.ndarray.tolist, _cut(flat.astype(str), ends)), 1)), symbols, "sequence")
    if flat.dtype.kind not in "iubf":
        raise ValueError(f"Tokens must be integers or strings, not {flat.dtype}. Convert them.")
    limit = MAX_ID if symbols is None else len(symbols)
    wrong = ~((flat >= 0) & (flat < np.int64(limit)) & (flat.dtype.kind != "f" or flat == np.floor(flat)))
    if wrong.any():
        row = int(np.searchsorted(ends, at := wrong.argmax(), "right"))
        raise ValueError(
            f"Token {flat[at]} at position {at - ends[row] + lengths[row]} of sequence {row} "
            f"(counting from 0) is not an id. Use whole numbers from 0 to {limit - 1:,}, with no padding."
        )
    ids = np.array(flat, np.int64)
    return _cut(ids, ends), tuple(map(str, range(ids.max() + 1) if symbols is None else symbols))


def _cut(flat: np.ndarray, ends: np.ndarray) -> list[np.ndarray]:
    return [flat[start:end] for start, end in zip([0, *ends.tolist()], ends.tolist(), strict=False) if end > start]


def parse_tokens(text: str, symbols: Sequence[str] | None = None, letters: bool | None = None) -> Tokens:
    """What `read_tokens` gives for a file that holds this text."""
    if "\0" in text:
        raise ValueError("It holds binary data. Save it as UTF-8 text, or as a .npy file.")
    lines = list(enumerate(text.splitlines(), 1))
    if letters:
        return _numbered([line for line in lines if line[1]], symbols, "line")
    lines = [(n, line.strip()) for n, line in lines if not _COMMENT.match(line) and _WORDS.search(line)]
    for count in range(min(_TITLE_LINES, len(lines) - 1), 0, -1):
        sample = _split(lines[count : count + 1000], symbols, letters)
        if all(_is_title(line, sample, symbols) for _, line in lines[:count]):
            lines = lines[count:]
            break
    rows = _split(lines, symbols, letters)
    if symbols is None and letters is None:
        _refuse_ambiguous(rows)
    sequences, alphabet = _numbered(rows, symbols, "line")
    if all(len(sequence) == 1 for sequence in sequences):
        sequences = [np.concatenate(sequences)]
    return sequences, alphabet


def _words(line: str) -> list[str]:
    if any(mark in line for mark in "\"'[]"):
        return ["".join(groups) for groups in _WORDS.findall(line)]
    return _SEPARATORS.sub(" ", line).split()


def _split(lines: list[Line], symbols: Sequence[str] | None, letters: bool | None) -> list[tuple[int, Sequence[str]]]:
    """Each line's tokens: a list of words, or a string of letters."""
    if symbols is not None and letters is None and any(len(s) == 1 and not _words(s) for s in symbols):
        return list(lines)  # separators are among the symbols
    rows: list[tuple[int, Any]] = [(number, _words(line)) for number, line in lines]
    if letters is False:
        return rows
    if symbols is not None:
        spelt = all(len(symbol) == 1 for symbol in symbols) and not any(map(_WHOLE.fullmatch, (r[0] for _, r in rows)))
    else:
        spelt = all(len(row) == 1 for _, row in rows) and not _is_column([row[0] for _, row in rows], None)
    return [(number, "".join(row)) for number, row in rows] if spelt else rows


def _is_column(items: list[str], symbols: Sequence[str] | None) -> bool:
    """Whether each item is one symbol, and not a string of them."""
    distinct = set(items)
    if symbols is not None:
        return distinct <= set(symbols) or max(map(len, symbols)) > 1
    sizes = set(map(len, distinct))
    if sizes == {1} or all(map(_WHOLE.fullmatch, distinct)):
        return True
    if all(re.fullmatch(r"0|-?[1-9]\d{0,2}", item) for item in distinct):
        return len(sizes) > 1
    return len(items) >= 2 * len(distinct) and 1 < len(distinct) < len(set("".join(distinct)))


def _is_title(line: str, body: list[tuple[int, Sequence[str]]], symbols: Sequence[str] | None) -> bool:
    """Whether a line is mostly words or column numbers that the lines below never use."""
    below = list(chain.from_iterable(tokens[:10_000] for _, tokens in body))
    known, words = {_plain(token).casefold() for token in {*below, *(symbols or ())}}, _words(line)
    if symbols is None and len(below) < 5 * len(known):
        return False
    if words == list(map(str, range(len(words)))):
        return len(words) > 2 and len(words) == len(body[0][1]) and not known.issuperset(words)
    spelt = isinstance(body[0][1], str)
    tokens = "".join(words) if spelt else words
    strangers = {token for token in set(tokens) if _plain(token).casefold() not in known}
    varied = len(strangers) >= 3 if spelt else len(set(words)) > len(words) / 2
    mostly = sum(token in strangers for token in tokens) > len(tokens) / 2
    return varied and mostly and any(character.isalpha() for character in "".join(strangers))


def _refuse_ambiguous(rows: list[tuple[int, Sequence[str]]]) -> None:
    if not rows or isinstance(rows[0][1], str):
        return
    if len(rows) > 10 and all(
        len(row) > 1 and row[0] == str(count + (rows[1][1][0] == "2")) for count, (_, row) in enumerate(rows[1:], 1)
    ):
        raise ValueError("The first column numbers the rows. Save the tokens without it (in pandas, index=False).")
    counts = Counter(chain.from_iterable(row for _, row in rows))
    rare = [word for word, count in counts.items() if count == 1 and not _SHORT.fullmatch(_plain(word))]
    if len(rare) > len(counts) / 3 and len(rare) > 3:
        raise ValueError(
            f"Many words, such as {rare[-1][:40]!r}, occur only once, so the tokens are unclear. Pass "
            "letters=True (--letters) for characters, or letters=False (--no-letters) for words."
        )
    names = [word for word in counts if len(word) > 1 and not _plain(word).lstrip("-").isdigit()]
    cases = Counter(unicodedata.normalize("NFKC", word).casefold() for word in set(map(_plain, names)))
    missing = all(map(_MISSING.fullmatch, names)) and any(_plain(word).isdigit() for word in counts)
    for word in sorted(names, key=counts.__getitem__):
        if missing or cases[unicodedata.normalize("NFKC", word).casefold()] > 1:
            number = next(number for number, row in rows if word in row)
            fault = "a gap" if missing else "a symbol spelt two ways"
            raise ValueError(
                f"{word[:40]!r} on line {number} looks like {fault}. "
                "Mend it. Pass letters=False (--no-letters) if it is a symbol of its own."
            )


def _plain(word: str) -> str:
    """1 for 1.0 and 1.000e+00, which is how numpy and spreadsheets write whole numbers."""
    if _WHOLE.fullmatch(word) and float(word).is_integer():
        return str(int(float(word)))
    return unicodedata.normalize("NFC", word)


def _numbered(rows: Sequence[tuple[int, Sequence[str]]], symbols: Sequence[str] | None, unit: str) -> Tokens:
    names = {word: _plain(word) for word in set(chain.from_iterable(row for _, row in rows))}
    if not names:
        raise ValueError("There are no tokens. Give letters, or symbols between spaces or commas.")
    if symbols is None:
        numeric = all(re.fullmatch(r"-?\d{1,18}", name) for name in names.values())
        symbols = sorted(set(names.values()), key=lambda name: (int(name) if numeric else 0, name))
    exact = {symbol: token for token, symbol in enumerate(symbols)}
    folded = {symbol.casefold(): token for symbol, token in exact.items()}
    folded = folded if len(folded) == len(exact) else {}
    ids = {word: exact.get(word, exact.get(name, folded.get(name.casefold(), -1))) for word, name in names.items()}
    if -1 in ids.values():
        number, place, word = next(
            (number, place, word) for number, row in rows for place, word in enumerate(row, 1) if ids[word] < 0
        )
        shown = ", ".join(map(repr, symbols[:12])) + (", ..." if len(symbols) > 12 else "")
        raise ValueError(
            f"Token {place} of {unit} {number} is {word[:40]!r}, which is not in the alphabet. Use {shown}."
        )
    flat = np.fromiter(map(ids.__getitem__, chain.from_iterable(row for _, row in rows)), np.int64)
    return _cut(flat, np.cumsum([len(row) for _, row in rows])), tuple(symbols)
