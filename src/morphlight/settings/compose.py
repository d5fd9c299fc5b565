"""From conf/ and Hydra overrides to checked settings, with no Hydra run, so that it also works inside a user's own."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from itertools import product
from pathlib import Path
from typing import Any, TypeVar

import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_search_path_impl import ConfigSearchPathImpl
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.plugins import Plugins
from hydra.errors import HydraException, OverrideParseException
from hydra.types import RunMode
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import TypeAdapter, ValidationError

from morphlight.settings.aia import AIAFitSettings, AIARenderSettings, AIATrainSettings
from morphlight.settings.export import ExportSettings
from morphlight.settings.match import MatchSettings
from morphlight.settings.models import ImportSettings, ScanSettings
from morphlight.settings.profiles import ProfileTrainSettings
from morphlight.settings.schema import Settings, TrainSettings
from morphlight.settings.views import RenderSettings

AnySettings = TypeVar("AnySettings")

_PACKAGED = Path(__file__).parents[1] / "conf"
CONF = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[3] / "conf"
_ROOT_FILES: dict[type, str] = {
    Settings: "config",
    TrainSettings: "train",
    ProfileTrainSettings: "train_profiles",
    ScanSettings: "train_scans",
    ImportSettings: "import",
    RenderSettings: "render",
    ExportSettings: "export",
    MatchSettings: "match",
    AIATrainSettings: "aia_train",
    AIAFitSettings: "aia_fit",
    AIARenderSettings: "aia_render",
}
_UNKNOWN_KEY = re.compile(r"Could not override '([^']+)'")
_UNKNOWN_OPTION = re.compile(r"Could not find '(\w+)/([^']*)'")
# A value such as José or #fff, which is plainly text, yet which Hydra's grammar takes only in quotes.
_PLAIN_TEXT = re.compile(r"""(?P<key>[^=]+)=(?P<text>[^\[{'"]*[^\x00-\x7f].*|#.*)""")


class SettingsError(ValueError):
    """Settings that cannot be used; the message says why."""


def compose(kind: type[AnySettings], overrides: Sequence[str] = (), config_dir: Path | None = None) -> AnySettings:
    """Apply Hydra overrides to the defaults. `config_dir` adds the user's own options to the groups."""
    Plugins.instance()  # registers the readers of files and packages
    search_path = ConfigSearchPathImpl()
    search_path.append("hydra", "pkg://hydra.conf")
    search_path.append("main", f"file://{CONF}")
    if config_dir is not None:
        if not config_dir.is_dir():
            raise SettingsError(f"The config folder {config_dir} doesn't exist.")
        search_path.append("user", f"file://{config_dir.resolve()}")
    search_path.append("schema", "structured://")  # Hydra wants it last
    loader = ConfigLoaderImpl(search_path)

    # A model's path is taken as typed: Hydra's grammar rejects many file names.
    options = [f"model={option}" for option in loader.get_group_options("model")]
    models = [item for item in overrides if item.startswith("model=") and kind in (Settings, AIAFitSettings)]
    paths = [item for item in models if item not in options]
    if "model=" in paths:
        raise SettingsError("model= needs a name, such as default, or the path of a model file.")
    try:
        rest = [item for item in overrides if item not in paths]
        values = _loaded(loader, kind, rest)
    except OverrideParseException as error:
        raise SettingsError(f"{error.override} cannot be read: {str(error).splitlines()[0]}") from error
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
        if unknown := _UNKNOWN_KEY.match(str(error)):
            raise SettingsError(_about_unknown(unknown[1], loader, kind, rest)) from error
        if missing := _UNKNOWN_OPTION.search(str(error)):
            group, option = missing.groups()
            if choices := loader.get_group_options(group):
                raise SettingsError(f"There is no {group}={option}. {_advice(option, choices)}") from error
        raise SettingsError(str(error).split("\nConfig search path")[0].strip() or str(error.__cause__)) from error
    if paths and models[-1] == paths[-1]:
        values["model"] = {"source": str(Path(paths[-1].removeprefix("model=")).expanduser().absolute())}
    return from_dict(kind, values)


def _loaded(loader: ConfigLoaderImpl, kind: type, overrides: Sequence[str]) -> Any:
    config = loader.load_configuration(_ROOT_FILES[kind], list(map(_quoted, overrides)), RunMode.RUN, from_shell=False)
    keys = [str(key) for key in config if key != "hydra"]
    return OmegaConf.to_container(OmegaConf.masked_copy(config, keys), resolve=True)


def _quoted(override: str) -> str:
    plain = _PLAIN_TEXT.fullmatch(override)
    return f"{plain['key']}={QuotedString(plain['text'], Quote.single).with_quotes()}" if plain else override


def _about_unknown(key: str, loader: ConfigLoaderImpl, kind: type, overrides: Sequence[str]) -> str:
    """Name the settings that a mistyped one may stand for. Hydra's own advice, to append it with +, never helps."""
    defaults = yaml.safe_load((CONF / f"{_ROOT_FILES[kind]}.yaml").read_bytes()).get("defaults", [])
    groups = [name for entry in defaults if isinstance(entry, dict) for name in entry]
    chosen = [item for item in overrides if item.partition("=")[0] in groups]
    known = [*groups, *flattened(_loaded(loader, kind, chosen))]
    if (group := key.partition(".")[0]) in groups:
        for option in loader.get_group_options(group):
            if key in flattened(_loaded(loader, kind, [*chosen, f"{group}={option}"])):
                return f"The setting {key} needs {group}={option}."
    ending = [name for name in known if name.endswith((f".{key}", f"_{key}"))]
    if near := ending[:3] or get_close_matches(key.lower(), known, 1):
        return f"There is no setting {key}. Did you mean {' or '.join(near)}?"
    return f"There is no setting {key}. `--cfg job` lists them all."


def _advice(typed: object, choices: Sequence[str]) -> str:
    near = get_close_matches(str(typed).lower(), choices, 1)
    return "".join(f"Did you mean {each}? " for each in near) + f"The choices are {', '.join(choices)}."


def _explained(fault: Any) -> str:
    setting = f"{'.'.join(map(str, fault['loc']))}={fault['input']}"
    if fault["type"] == "literal_error" and (choices := re.findall(r"'([^']*)'", fault["ctx"]["expected"])):
        return f"There is no {setting}. {_advice(fault['input'], choices)}"
    if fault["loc"][-1:] == ("device",):
        return f"There is no {setting}. The choices are auto, cpu, cuda, cuda:N."
    return f"{setting}: {fault['msg']}."


def from_dict(kind: type[AnySettings], values: Mapping[str, Any]) -> AnySettings:
    """Check plain values against the schema."""
    try:
        return TypeAdapter(kind).validate_python(values)
    except ValidationError as error:
        raise SettingsError(" ".join(map(_explained, error.errors()))) from error


def to_dict(settings: object) -> dict[str, Any]:
    """Return settings as plain values."""
    return TypeAdapter(type(settings)).dump_python(settings, mode="json")


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return nested settings under dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def to_yaml(settings: object) -> str:
    """Return settings as they are saved beside results."""
    # Not through OmegaConf, which would read a "${" in a path as its own.
    return yaml.safe_dump(to_dict(settings), allow_unicode=True, sort_keys=False)


def keyword_overrides(keywords: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """Turn Python keywords, with dictionaries for nested settings, into overrides."""
    for key, value in keywords.items():
        if isinstance(value, Mapping):
            yield from keyword_overrides(value, f"{prefix}{key}.")
        elif value is None or isinstance(value, bool | list | tuple):
            yield f"{prefix}{key}={json.dumps(value)}"
        else:
            yield f"{prefix}{key}={value}"


def sweep(overrides: Sequence[str]) -> list[list[str]]:
    """Expand Hydra's sweeps, such as ``a=1,2`` and ``b=range(3)``, into one list of overrides for each run."""
    choices = []
    for text in overrides:
        if text.startswith("model="):
            typed = text.removeprefix("model=")
            sources = [typed] if Path(typed).expanduser().is_file() else typed.split(",")
            choices.append([f"model={source}" for source in sources])
            continue
        try:
            override = OverridesParser.create().parse_overrides([text])[0]
            if not override.is_sweep_override():
                choices.append([text])
                continue
            choices.append([f"{override.get_key_element()}={value}" for value in override.sweep_string_iterator()])
        except (HydraException, AssertionError) as error:  # Hydra asserts that a glob has a config loader
            raise SettingsError(f"{text} cannot be swept. {error}") from error
        if not choices[-1]:
            raise SettingsError(f"{text} lists no values.")
    return [list(run) for run in product(*choices)]
