"""A dataset's card, the README.md that lists its files. `datasets` resolves the list, by its own rules."""

import re
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from lightning_unreliable.corpus.context import Reading, pick
from lightning_unreliable.corpus.file_names import parts_by_name
from lightning_unreliable.corpus.files import File
from lightning_unreliable.errors import InputError, option
from lightning_unreliable.terminal import some

CARD = "README.md"
Configs = dict[str, dict[str, Any]]

# A pattern that `datasets` would follow to another folder or host.
_OUTSIDE = re.compile(r"^[/\\~]|:|(^|[/\\])\.\.([/\\]|$)")


def configs_in(card: Path) -> Configs:
    """The configurations that a card lists, by name. Any other README lists none."""
    from huggingface_hub import metadata_load

    with suppress(OSError, ValueError, RecursionError, yaml.YAMLError):
        configs = (metadata_load(card) or {}).get("configs")
        if isinstance(configs, list):
            return {str(one.get("config_name", "default")): one for one in configs if isinstance(one, dict)}
    return {}


def listed(files: Sequence[File], reading: Reading) -> list[File]:
    """`files`, less those of a local dataset that its card does not list."""
    kept = {file.name: file for file in files}
    for card in files:
        if card.basename == CARD and card.name in kept and (configs := configs_in(Path(card.path))):
            folder = card.name.removesuffix(CARD)
            inside = {
                name.removeprefix(folder): kept.pop(name) for name in list(kept) if name.startswith(folder)
            }
            if manifest := inside.get("manifest.json"):  # no data file, but `clean` describes them in it
                kept[manifest.name] = manifest
            reading.picked_subset = True
            reading.note(f"read the files that {CARD} lists")
            for path, part in resolve(folder, configs, reading.options.subset, inside).items():
                kept[folder + path] = inside[path]._replace(part=part)
    return list(kept.values())


def resolve(name: str, configs: Configs, subset: str | None, paths: Iterable[str]) -> dict[str, str | None]:
    """Those of `paths` that belong to one configuration, each with its part."""
    from datasets.data_files import get_data_patterns, resolve_pattern, sanitize_patterns

    configs = configs or {"default": {}}
    defaults = [key for key, config in configs.items() if config.get("default") or key == "default"]
    if subset is None and not defaults and len(configs) > 1:
        raise InputError(
            f"{name} has several configurations. Give {option('subset')} one of: {some(configs, 20)}."
        )
    config = configs[pick(subset or [*defaults, *configs][0], list(configs), name)]

    # `datasets` searches a file system, so it is given one of empty files. Nothing is fetched in vain.
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary).resolve()
        for path in paths:
            if not (_OUTSIDE.search(path.replace(":", "")) or path.endswith("/")):
                (root / path).parent.mkdir(parents=True, exist_ok=True)
                (root / path).touch()
        try:
            base = (root / _inside(config.get("data_dir") or "")).as_posix()
            given = config.get("data_files")
            splits = sanitize_patterns(given) if given else get_data_patterns(base)
            found: dict[str, str | None] = {}
            for (split, patterns), part in zip(
                splits.items(), parts_by_name(list(map(str, splits))), strict=True
            ):
                matches: list[str] = []
                for pattern in patterns:
                    with suppress(FileNotFoundError):
                        matches += resolve_pattern(_inside(pattern), base)
                if not matches:
                    raise FileNotFoundError(f"no file of the split {split} matches {some(patterns, 3)}")
                found |= {Path(match).relative_to(root).as_posix(): part for match in matches}
        except (FileNotFoundError, TypeError, ValueError) as error:
            cause = " ".join(str(error).replace(root.as_posix(), name).split()).rstrip(".")
            raise InputError(
                f"{name}: its data files cannot be found ({cause}). Download it whole, and give its files by "
                "their paths or a glob."
            ) from error
    return found


def _inside(pattern: str) -> str:
    if _OUTSIDE.search(pattern):
        raise ValueError(f"{pattern} lies outside the dataset")
    return pattern
