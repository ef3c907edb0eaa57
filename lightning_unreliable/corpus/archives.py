"""Compressed files and archives, unpacked into the scratch folder."""

import bz2
import gzip
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
from tqdm import tqdm

from lightning_unreliable.corpus.context import EXPANSION_FREE_BYTES, EXPANSION_RATIO, Reading
from lightning_unreliable.corpus.files import File, is_clutter
from lightning_unreliable.errors import InputError
from lightning_unreliable.storage import writing

DEPTH = 4  # a compressed table in a compressed tar in a zip
BLOCK_BYTES = 4096  # the least that a file takes on disk

DECOMPRESSORS: dict[str, Callable[[str], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": partial(pa.input_stream, compression="zstd"),
}
_SHORT_FORMS = {".tgz": ".gz", ".tbz2": ".bz2", ".txz": ".xz"}
_MEDIA = (".gif", ".jpeg", ".jpg", ".mp4", ".png", ".webp")  # beside multimodal corpora, by the gigabyte
SUFFIXES = {".zip", ".tar", *DECOMPRESSORS, *_SHORT_FORMS}

# A member's name, the size that it declares, and its bytes: None for a folder.
Member = tuple[str, int, IO[bytes] | None]


@dataclass
class Allowance:
    """How many bytes one packed file may still expand to, with all that is nested in it."""

    file: File
    remedy: str = "unpack it yourself and give the result"
    used: int = 0

    def __post_init__(self) -> None:
        self.limit = max(EXPANSION_FREE_BYTES, EXPANSION_RATIO * Path(self.file.path).stat().st_size)

    def check(self, size: int) -> None:
        if self.used + size > self.limit:
            raise InputError(
                f"{self.file.name} expands to more than {self.limit >> 20:,} MB, over {EXPANSION_RATIO} times "
                f"its size, which is the limit. If you trust it, {self.remedy}."
            )

    def spend(self, size: int) -> None:
        self.check(size)
        self.used += size


def unpack(files: Iterable[File], reading: Reading) -> list[File]:
    """`files`, with each archive or compressed file replaced by what it holds."""
    unpacked = []
    for file in files:
        if file.suffix not in SUFFIXES:
            unpacked.append(file)
            continue
        try:
            members = _unpacked(file, reading, Allowance(file), DEPTH)
            unpacked += tqdm(
                members, f"Unpacking {file.basename}", unit=" files", disable=None, delay=1, leave=False
            )
        # zipfile raises RuntimeError for a password, and its subclass for an unknown method.
        except (
            OSError,
            EOFError,
            RuntimeError,
            lzma.LZMAError,
            tarfile.TarError,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            raise InputError(
                f"{file.name} cannot be unpacked: {error}. Download it again, or unpack it yourself."
            ) from error
    return sorted(unpacked, key=lambda file: file.name)


def _unpacked(file: File, reading: Reading, allowance: Allowance, depth: int) -> Iterator[File]:
    if not depth:
        raise InputError(
            f"{file.name} is packed more than {DEPTH} deep, which is the limit. Unpack it yourself."
        )
    for name, size, stream in _members(file):
        allowance.spend(BLOCK_BYTES)
        allowance.check(size)
        is_named = file.named and not name.startswith(f"{file.name}/")
        member = File(str(reading.scratch_file()), name, is_named, file.part)
        if stream is None:
            yield member
            continue
        _copy(stream, Path(member.path), allowance)
        yield from _unpacked(member, reading, allowance, depth - 1) if member.suffix in SUFFIXES else [member]


def _copy(stream: IO[bytes], target: Path, allowance: Allowance) -> None:
    with target.open("wb") as out:
        while chunk := stream.read(1 << 20):
            allowance.spend(len(chunk))
            with writing(target):
                out.write(chunk)
                out.flush()


def _members(file: File) -> Iterator[Member]:
    """Links and devices are passed over: they hold no articles."""
    if file.suffix == ".zip":
        with zipfile.ZipFile(file.path) as archive:
            for info in archive.infolist():
                if name := _inside(file, info.filename, info.is_dir()):
                    with archive.open(info) as stream:
                        yield name, info.file_size, None if info.is_dir() else stream
        return
    stem = file.name[: -len(file.suffix)]
    decompressor = DECOMPRESSORS.get(_SHORT_FORMS.get(file.suffix, file.suffix), partial(open, mode="rb"))
    with decompressor(file.path) as stream:
        if file.suffix in DECOMPRESSORS and not stem.lower().endswith(".tar"):
            yield stem, 0, stream
            return
        with tarfile.open(fileobj=stream, mode="r|") as tar:
            while entry := tar.next():
                tar.members.clear()  # type: ignore[attr-defined]  # or it remembers a million entries
                if (entry.isfile() or entry.isdir()) and (name := _inside(file, entry.name, entry.isdir())):
                    yield name, entry.size, tar.extractfile(entry)


def _inside(archive: File, member: str, is_folder: bool) -> str | None:
    parts = [part for part in member.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    if any(map(is_clutter, parts)) or member.lower().endswith(_MEDIA):
        return None
    return "/".join([archive.name, *parts, *[""] * is_folder])
