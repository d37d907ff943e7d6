"""The folder of a job's Parquet files, under Besra's rule for replacing files."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import pyarrow.fs

from .. import _native
from .._arguments import File, encoded
from .._errors import ExistsError
from ._locations import local_path, open_location, shown

# Readers of a Parquet dataset pass over names that begin with an underscore or a dot.
UNFINISHED = "_unfinished"


class Output:
    """The workers write into `drafts`, so earlier results stay until the new ones are whole."""

    def __init__(self, location: str, overwrite: bool, inputs: list[File | None]) -> None:
        """Refuses now what commit would refuse."""
        self.system, self._folder = open_location(location)
        self.name, self.drafts = shown(location), f"{self._folder}/{UNFINISHED}"
        self._is_local = local_path(location) is not None
        self._overwrite, self._inputs = overwrite, inputs
        if self.system.get_file_info(self._folder).is_file:
            raise ExistsError(f"{self.name}: is a file; expected a folder for the results")
        self._earlier_results()
        if self._entries(self.drafts) and not overwrite:
            raise ExistsError(
                f"{self.name}: holds an unfinished job's rows in {UNFINISHED}; choose another "
                "folder, or discard them with `overwrite`"
            )

    def begin(self) -> None:
        self.system.create_dir(self.drafts)
        self.system.delete_dir_contents(self.drafts)

    def commit(self) -> None:
        """Moves the drafts into place, and deletes the earlier results, whose rows would repeat."""
        earlier = self._earlier_results()
        for draft in self._entries(self.drafts):
            path = f"{self._folder}/{draft.base_name}"
            if self._is_local:  # Written anew, it gets the record that it is Besra's.
                content = Path(draft.path).read_bytes()
                _native.write_file(encoded(path), content, self._inputs, self._overwrite)
            else:
                self.system.move(draft.path, path)
            earlier.discard(path)
        for path in earlier:
            self.system.delete_file(path)
        self.system.delete_dir(self.drafts)

    def _entries(self, folder: str) -> list[Any]:
        entries = self.system.get_file_info(pyarrow.fs.FileSelector(folder, allow_not_found=True))
        return [entry for entry in entries if not entry.base_name.startswith((".", UNFINISHED))]

    def _earlier_results(self) -> set[str]:
        """The paths of the folder's files, all of which may be replaced."""
        entries = self._entries(self._folder)
        for entry in entries:
            if not entry.is_file or entry.extension != "parquet":
                raise ExistsError(
                    f"{self.name}: holds {shown(entry.base_name)}, which is no Parquet file; "
                    "choose a folder for the results alone"
                )
            if self._is_local:
                _native.write_file(encoded(entry.path), None, self._inputs, self._overwrite)
            elif not self._overwrite:
                raise ExistsError(
                    f"{self.name}: is not empty, and a bucket keeps no record of what Besra wrote; "
                    "choose another folder, or replace its Parquet files with `overwrite`"
                )
        return {entry.path for entry in entries}
