import os

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightning_unreliable import storage

TABLE = pa.table({"number": range(2000)})


def write(draft):
    with pa.ipc.new_stream(str(draft), TABLE.schema) as writer:
        writer.write_table(TABLE)


@given(st.data())
def test_any_changed_or_missing_byte_is_noticed_and_the_file_is_rebuilt(tmp_path_factory, data):
    path = tmp_path_factory.mktemp("cache") / "numbers.arrow"
    storage.write_cached(path, write)
    content = path.read_bytes()
    at = data.draw(st.integers(0, len(content) - 1))
    rest = data.draw(st.sampled_from([b"", bytes([content[at] ^ 1]) + content[at + 1 :]]))
    path.write_bytes(content[:at] + rest)
    assert storage.open_cached(path) is None
    assert storage.cached_table(path, write) == TABLE


def test_a_large_file_is_checked_again_only_after_a_change(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "ALWAYS_CHECKED_BYTES", 0)
    storage.write_cached(path := tmp_path / "numbers.arrow", write)
    with monkeypatch.context() as patch:
        patch.setattr(storage, "_checksum", lambda *_: pytest.fail("the file was read through"))
        assert storage.open_cached(path) == TABLE
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:  # until the file system's clock has ticked
        with path.open("r+b") as stream:
            stream.seek(4096)
            stream.write(bytes(4096))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert storage.open_cached(path) is None
