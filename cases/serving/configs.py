"""Where a model's config comes from: a file, a folder, the Hugging Face Hub, or a preset."""

import os
import re
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from specdiff.cases.errors import UsageError, unknown
from specdiff.cases.files import read_json, read_yaml

PRESETS_FILE = Path(__file__).parent / "presets.yaml"
# With these, SGLang learns how a checkpoint and its KV cache are quantised.
_BESIDE_THE_CONFIG = ("hf_quant_config.json",)

Config = dict[str, Any]


class Preset(msgspec.Struct, frozen=True):
    model: str
    paths: str
    config: Config
    assistant: Config | None = None  # its draft, which decodes through the target's KV cache


@cache
def presets() -> dict[str, Preset]:
    return read_yaml(PRESETS_FILE, dict[str, Preset])


def preset_config(name: str) -> Config:
    if name not in presets():
        raise unknown("model preset", name, presets())
    return {"dtype": "bfloat16", **presets()[name].config}


def preset_for(model_path: str) -> str | None:
    found = (name for name, p in presets().items() if re.search(p.paths, model_path, re.I))
    return next(found, None)


def read_config(path: Path) -> Config:
    config = read_json(path / "config.json" if path.is_dir() else path, Config)
    if not config.keys() & {"model_type", "architectures"}:
        raise UsageError(f"{path} states no model_type; give the model's whole config.json")
    return config


def on_the_host(path: str, mounts: dict[str, str]) -> str:
    """A path of the server's, as it is outside its container."""
    for inside in sorted(mounts, key=len, reverse=True):
        if Path(path).is_relative_to(inside):
            return str(mounts[inside] / Path(path).relative_to(inside))
    return os.path.expanduser(path)


class Unreadable(Exception):
    """Says why a model's own config cannot be had."""


def folder_of(model_path: str, revision: str | None, mounts: dict[str, str]) -> Path:
    """A local folder with the model's config.json. From the Hub, only configs are fetched."""
    from huggingface_hub import errors, hf_hub_download

    local = Path(on_the_host(model_path, mounts))
    if os.path.isfile(local / "config.json"):
        return local.absolute()
    try:
        folder = Path(hf_hub_download(model_path, "config.json", revision=revision)).parent
    except errors.HFValidationError as error:
        raise Unreadable("there is no config.json in such a folder") from error
    except (errors.RepositoryNotFoundError, errors.RemoteEntryNotFoundError) as error:
        raise Unreadable("the Hub has no such config, or wants a login for it") from error
    except (OSError, errors.HfHubHTTPError) as error:
        raise Unreadable("the Hub cannot be reached, or denies it") from error
    for name in _BESIDE_THE_CONFIG:
        try:
            hf_hub_download(model_path, name, revision=revision)
        except (OSError, errors.EntryNotFoundError):
            continue
    return folder
