"""Fetches debug files from debuginfod servers. Nothing else in heapsnap uses the network."""

import os
import shutil
from collections.abc import Iterator
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.request import urlopen

from heapsnap.errors import HeapsnapError

_PATIENCE_S = 90  # as elfutils has it: a server may have to unpack a large package first


class Servers:
    def __init__(self, folder: str) -> None:
        """Those in DEBUGINFOD_URLS. Their files go into `folder`."""
        self.failures: list[str] = []
        self._folder = folder
        self._urls = [url for url in os.environ.get("DEBUGINFOD_URLS", "").split() if "://" in url]
        self._files: dict[tuple[str, bytes], str] = {}
        if not self._urls:
            raise HeapsnapError("--debuginfod needs the address of a server; set DEBUGINFOD_URLS.")

    def debug_files(self, build_id: bytes) -> Iterator[str]:
        """Each server is asked only when the one before it did not help, and only once."""
        for url in self._urls[:]:
            if (url, build_id) not in self._files:
                self._files[url, build_id] = self._fetch(url, build_id)
            if path := self._files[url, build_id]:
                yield path

    def _fetch(self, url: str, build_id: bytes) -> str:
        path = os.path.join(self._folder, str(len(self._files)))
        try:
            address = f"{url.rstrip('/')}/buildid/{build_id.hex()}/debuginfo"
            with urlopen(address, timeout=_PATIENCE_S) as answer, open(path, "wb") as file:
                shutil.copyfileobj(answer, file)
            return path
        except (OSError, ValueError, HTTPException) as error:
            if not (isinstance(error, HTTPError) and error.code == 404):
                self._urls.remove(url)
                server = url.partition("://")[2].rpartition("@")[2]
                self.failures.append(f"{server} gave no debug file: {getattr(error, 'reason', error)}.")
            return ""
