"""How large an input may be."""

from cefrflow.errors import InputError

MOST_FILE_BYTES = 1 << 30
MOST_UNPACKED_BYTES = 2 << 30
MOST_COLUMNS = 700
MOST_ROWS = 20_000_000
MOST_ROW_BYTES = 32 << 20
MOST_MEMBERS = 20_000
# Real files unpack to a few times their size, and the most repetitive to some fifty times.
_MOST_RATIO, _ALWAYS_ALLOWED_BYTES = 500, 128 << 20


class OverLimit(InputError):
    """It ends the reading of a whole ZIP, and not only of the member that is at fault."""


class Allowance:
    """The bytes that one file may still unpack to."""

    def __init__(self, file_bytes: int) -> None:
        self._most = self._left = min(MOST_UNPACKED_BYTES, max(_ALWAYS_ALLOWED_BYTES, _MOST_RATIO * file_bytes))

    def spend(self, size: int) -> None:
        self.require(size)
        self._left -= size

    def require(self, size: int) -> None:
        if size > self._left:
            raise OverLimit(
                f"Unpacked, the file is over {self._most >> 20:,} MiB, which is the limit for one of its size. "
                "Split it, or delete the empty or repeated cells."
            )


def require_size(size: int, what: str = "The file") -> None:
    if size > MOST_FILE_BYTES:
        raise OverLimit(f"{what} is over the limit of {MOST_FILE_BYTES >> 30} GiB. Split it.")


def require_width(columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise InputError(f"The file has over {MOST_COLUMNS} columns. Delete those that are not needed.")


def require_length(rows: int) -> None:
    if rows > MOST_ROWS:
        raise OverLimit(f"The file has over {MOST_ROWS:,} rows. Split it.")
