"""Loading botocore's descriptions of the AWS APIs. Its own loader makes OrderedDicts, which take 6 MiB more."""

import gzip
from pathlib import Path

import msgspec
from botocore.loaders import JSONFileLoader


class PlainLoader(JSONFileLoader):  # type: ignore[misc]
    def load_file(self, file_path: str) -> object:
        """Return the file's data, or None where there is none. botocore gives the path without its ending."""
        if (plain := Path(f"{file_path}.json")).is_file():
            return msgspec.json.decode(plain.read_bytes())
        if (packed := Path(f"{file_path}.json.gz")).is_file():
            return msgspec.json.decode(gzip.decompress(packed.read_bytes()))
        return None
