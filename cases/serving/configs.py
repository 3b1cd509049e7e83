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
# With these, SGLang learns how a model and its KV cache are quantised.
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


class Denied(Unreadable):
    """The config may well exist, and differ from whatever stands in for it."""


def folder_of(model_path: str, revision: str | None, mounts: dict[str, str]) -> Path:
    """A local folder with the model's config.json. From the Hub, only configs are fetched."""
    local = Path(on_the_host(model_path, mounts))
    if os.path.isfile(local / "config.json"):
        return local.absolute()
    folder = _fetched(model_path, "config.json", revision).parent
    for name in _BESIDE_THE_CONFIG:
        try:
            _fetched(model_path, name, revision)
        except Denied as error:
            raise UsageError(f"cannot read {name} of {model_path}: {error}; log in") from error
        except Unreadable:
            continue
    return folder


def _fetched(repository: str, name: str, revision: str | None) -> Path:
    from huggingface_hub import constants, errors, hf_hub_download

    try:
        return Path(hf_hub_download(repository, name, revision=revision))
    except errors.HFValidationError as error:
        raise Unreadable(f"there is no {name} in such a folder") from error
    except OSError as error:
        if constants.HF_HUB_OFFLINE:
            raise Unreadable("HF_HUB_OFFLINE is set, and the cache lacks it") from error
        # Where the cache lacks the file too, the Hub's own answer is only the cause.
        cause = error if isinstance(error, errors.HfHubHTTPError) else error.__cause__ or error
        status = cause.response.status_code if isinstance(cause, errors.HfHubHTTPError) else None
        if status in (401, 403):
            raise Denied("the Hub denies it, or wants a login for it") from error
        if status == 404 and not isinstance(cause, errors.RevisionNotFoundError):
            raise Unreadable("the Hub has no such file") from error
        raise UsageError(
            f"cannot fetch {name} of {repository} from the Hub: {cause}; try again, or set"
            " HF_HUB_OFFLINE=1 to use the cache and the presets"
        ) from error
