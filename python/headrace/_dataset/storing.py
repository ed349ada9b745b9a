"""Caching, saving and pickling."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from headrace import _native
from headrace._core import Core, build
from headrace._paths import Path, as_path
from headrace._pickling import Whole

if TYPE_CHECKING:
    from headrace._dataset import Dataset


class Storing(Core, Whole):
    def cache(
        self,
        filename: Path | None = "",
        name: str | None = None,
        *,
        path: Path | None = None,
        key: str | int | None = None,
        freeze: bool = False,
    ) -> Dataset:
        """The same elements, each made once and then kept, in memory or in files.

        A shuffle before the cache still reshuffles, and one after it is a full permutation.

        Args:
            filename: A folder for the files, which later runs and other processes share for as
                long as the data and the functions stay the same. Without one, memory is used.
            name: Ignored.
            path: Another name for `filename`.
            key: Names this version of whatever the cache cannot tell the changes of, such as a
                generator's data.
            freeze: Keeps one draw of the random steps before the cache, and one order.
        """
        folder = as_path(path or filename or "") or None
        if folder:
            _native.watch_opened_files()
        version = None if key is None else str(key)
        return self._then("cache", path=folder, key=version, freeze=bool(freeze))

    def save(
        self,
        path: Path,
        compression: str | None = None,
        shard_func: Any = None,
        checkpoint_args: Any = None,
    ) -> None:
        """Writes one pass into the folder `path`, for `Dataset.load`.

        The dataset appears there whole or not at all, in place of any that was saved before. The
        other arguments are accepted as `tf.data` does, and ignored.
        """
        writer = _native.Iterator()
        writer._point_at(_native.saving(self._plan, as_path(path)), False)
        try:
            next(writer, None)
        finally:
            # Stops the work after Ctrl-C, even if a traceback keeps this frame alive.
            writer._point_at(self._plan, True)

    @staticmethod
    def load(
        path: Path,
        element_spec: Any = None,
        compression: str | None = None,
        reader_func: Any = None,
    ) -> Dataset:
        """The dataset that `save` wrote into `path`. It is indexed, and loading it runs no code.

        The other arguments are accepted as `tf.data` does, and ignored.
        """
        return build("load", {"path": as_path(path)})

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self._recipe and self._recipe.name == "cache" and self._recipe.params["path"]:
            _native.watch_opened_files()

    def _pickled_first(self) -> list[Core]:
        return self._steps()
