import contextlib
import io

import pytest

from fastlogreg.errors import DataError
from fastlogreg.runtime import uploads, urls


def save(url, text):
    uploads.upload(io.BytesIO(text), url, lambda: None)


@pytest.fixture(params=["as sftp", "as webhdfs", "never"])
def renames(request):
    """How the fsspec scheme `odd://` renames."""
    memory = pytest.importorskip("fsspec.implementations.memory")

    class Odd(memory.MemoryFileSystem):
        protocol, store, pseudo_dirs = "odd", {}, [""]

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.removeprefix("odd://"))

        def mv(self, old, new):
            if request.param == "as sftp" or (request.param != "never" and not self.exists(new)):
                super().mv(old, new)

    pytest.importorskip("fsspec").register_implementation("odd", Odd, clobber=True)
    Odd().pipe("/models/m", b"old")
    return request.param, Odd()


def test_an_output_lands_or_is_an_error(renames, monkeypatch):
    how, system = renames
    monkeypatch.setattr(urls, "EARLY_RETRY_SECONDS", 0)
    monkeypatch.setattr(urls, "RETRY_SECONDS", 0)
    for step in uploads.check_writable, lambda path: save(path, b"new"):
        refused = pytest.raises(DataError, match="did not rename")
        with refused if how == "never" else contextlib.nullcontext():
            step("odd://models/m")
    assert system.cat("/models/*") == {"/models/m": b"old" if how == "never" else b"new"}
    assert system.find("/") == ["/models/m"]


def test_an_upload_too_large_to_rename_leaves_no_part_of_itself(bucket, monkeypatch):
    class Interrupted(io.BytesIO):
        def read(self, size):
            if self.tell():
                raise KeyboardInterrupt
            return super().read(2)

    monkeypatch.setattr(uploads, "LARGEST_MOVE", 1)
    save(f"{bucket.url}/m", b"whole")
    assert bucket.get("m") == b"whole"
    with pytest.raises(KeyboardInterrupt):
        uploads.upload(Interrupted(b"whole"), f"{bucket.url}/m", lambda: None)
    assert bucket.files() == []
