"""Reads an offline W&B run back from the log that `wandb sync` would upload."""

import json
import struct
from dataclasses import dataclass, field
from pathlib import Path

from wandb.proto.wandb_internal_pb2 import Record

BLOCK, HEADER, ENDS_A_RECORD = 32768, 7, (1, 4)


def _records(path):
    """The log is in LevelDB's format: blocks of fragments, each with a checksum, a length and a kind."""
    data, at, pending = path.read_bytes(), HEADER, b""
    while at + HEADER <= len(data):
        if (room := BLOCK - at % BLOCK) < HEADER:
            at += room
            continue
        _, length, kind = struct.unpack_from("<IHB", data, at)
        pending += data[at + HEADER : at + HEADER + length]
        at += HEADER + length
        if kind in ENDS_A_RECORD:
            yield Record.FromString(pending)
            pending = b""


def _values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


@dataclass
class OfflineRun:
    folder: Path
    info: object = None
    exit_code: int | None = None
    config: dict = field(default_factory=dict)
    latest: dict = field(default_factory=dict)
    history: list = field(default_factory=list)
    summary: dict = field(default_factory=dict)

    def table(self, name):
        (path,) = [value for key, value in self.latest.items() if key == f"{name}.path"]
        content = json.loads((self.folder / "files" / path).read_text())
        return [dict(zip(content["columns"], row, strict=True)) for row in content["data"]]

    def contains(self, text):
        return any(text.encode() in path.read_bytes() for path in self.folder.rglob("*") if path.is_file())


def offline_runs(folder):
    runs = []
    for path in sorted(Path(folder).rglob("run-*.wandb")):
        runs.append(run := OfflineRun(path.parent))
        for record in _records(path):
            kind = record.WhichOneof("record_type")
            if kind == "run":
                run.info = record.run
                run.config |= _values(record.run.config.update)
            elif kind == "config":
                run.config |= _values(record.config.update)
            elif kind == "history":
                run.history.append(_values(record.history.item))
                run.latest |= run.history[-1]
            elif kind == "summary":
                run.summary |= _values(record.summary.update)
            elif kind == "exit":
                run.exit_code = record.exit.exit_code
    return runs
