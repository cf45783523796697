"""Free text past ASCII, rewritten so that the tokeniser finds its words by their bytes alone."""

import re
import unicodedata

# Thai and Lao, Myanmar, Khmer, kana and Han put no spaces between words.
UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff]"
)
VARIATION_SELECTORS = range(0xFE00, 0xFE10)


class _Spacing(dict[int, str]):
    """What `str.translate` puts for each character, worked out when it is first met."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        category = unicodedata.category(character)
        is_letter = category[0] in "LMN" and code not in VARIATION_SELECTORS
        is_alone = category == "So" or (is_letter and UNSPACED.match(character))
        self[code] = f" {character} " if is_alone else character if is_letter else " "
        return self[code]


SPACING = _Spacing({ord("\ufffd"): " "})


def spaced(text: str) -> str:
    """The text's words, case-folded and in Unicode's form NFKC, with spaces between them."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return unicodedata.normalize("NFKC", folded).translate(SPACING)


def spaced_bytes(cell: bytes) -> bytes:
    """`spaced` for UTF-8 bytes."""
    return spaced(cell.decode(errors="replace")).encode()
