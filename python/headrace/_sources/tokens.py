"""Files of token ids."""

from __future__ import annotations

from typing import TYPE_CHECKING

from headrace._sources.records import FileDataset, Files

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


class TokenDataset(FileDataset):
    """The documents of Megatron's `.bin` and `.idx`, as arrays of the type that they are stored in.

    It is indexed wherever the files are, and reads only the part of the index that it needs.

    Args:
        prefix: The files' path without `.bin` or `.idx`, or with either. A pattern, a folder or a
            list names several.
        length: Gives rows of this many tokens instead, which run on across documents. What is left
            at the end of each file is not given.
        dtype: The type of a plain `.bin` without an index, such as `np.uint16`. It needs `length`.
            The files of llm.c state their own.
        shift: The distance between the starts of rows; `length` by default. With
            `length=n + 1, shift=n`, every token but the first is a target once.
        index: `False` reads the files as a stream.
    """

    def __init__(
        self,
        prefix: Files,
        length: int | None = None,
        dtype: DTypeLike | None = None,
        *,
        shift: int | None = None,
        index: bool | None = None,
    ) -> None:
        super().__init__("tokens", prefix, index, length=length, dtype=dtype, shift=shift)
