"""Fills a struct of settings from a TOML file, then variables, then flags. An unknown name is an error."""

import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.inspect import LiteralType, StructType, Type, VarTupleType, type_info

from scheduler.files.text import read_possibly_empty
from scheduler.model.errors import InvalidError
from scheduler.model.values.suggestions import did_you_mean, nearest

S = TypeVar("S", bound=msgspec.Struct)

# Kubernetes injects these variables into every pod for a Service named `scheduler` or `scheduler-db`.
_SERVICE_LINK = re.compile(r"_SERVICE_(HOST|PORT(_\w+)?)=|_PORT_\d+_(TCP|UDP|SCTP)\w*=|_PORT=(tcp|udp|sctp)://")


def load_layers(
    struct: type[S], prefix: str, file: Path | None, environment: Mapping[str, str], flags: Mapping[str, Any]
) -> S:
    """Each error names the setting as the user wrote it: the file's key, the variable or the flag."""
    document = read_toml(file) if file else {}
    from_document(struct, document, f"{file}: ")
    variables = _variables(struct, prefix)
    for name in unknown_variables(struct, prefix, environment):
        # Only a near miss is an error: a variable that resembles no setting may belong to another program.
        if near := nearest(name[len(prefix) :], (each.removeprefix(prefix).lower() for each in variables)):
            raise InvalidError({name: f"unknown setting; did you mean {prefix}{near.upper()}?"})

    origins = {}
    lists = {key for key, kind in _fields(type_info(struct)) if isinstance(kind, VarTupleType)}
    for variable, key in variables.items():
        flag = "--" + key.replace("_", "-")
        for origin, value in ((variable, environment.get(variable) or None), (flag, flags.get(key))):
            if key and value is not None:
                is_joined = key in lists and isinstance(value, str)
                _put(document, key, [each.strip() for each in value.split(",")] if is_joined else value)
                origins[key] = origin
    return _convert(document, struct, lambda key: origins.get(key, key), strict=False)


def from_document(struct: type[S], document: Mapping[str, Any], origin: str) -> S:
    _refuse_unknown(document, type_info(struct), origin, "", [key for key, _ in _fields(type_info(struct))])
    return _convert(document, struct, lambda key: origin + key, strict=True)


def unknown_variables(struct: type[msgspec.Struct], prefix: str, environment: Mapping[str, str]) -> list[str]:
    known = _variables(struct, prefix)
    prefixed = (name for name, value in environment.items() if value and name.upper().startswith(prefix))
    return sorted(
        name for name in prefixed if name not in known and not _SERVICE_LINK.search(f"{name}={environment[name]}")
    )


def read_toml(file: Path) -> dict[str, Any]:
    text = read_possibly_empty(str(file)).text
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        # Text that is copied from a web page often has these, and they look like plain spaces.
        advice = "; replace its no-break spaces with plain ones" * ("\N{NO-BREAK SPACE}" in text)
        raise InvalidError({str(file): f"is not valid TOML: {error}{advice}"}) from None


def _variables(struct: type[msgspec.Struct], prefix: str) -> dict[str, str]:
    """Map each variable to the key of the setting that it sets. `CONFIG` names the file, so its key is empty."""
    keys = (key for key, kind in _fields(type_info(struct)) if not isinstance(kind, StructType))
    return {prefix + key.upper().replace(".", "_"): key for key in keys} | {f"{prefix}CONFIG": ""}


def _fields(kind: Type) -> Iterator[tuple[str, Type]]:
    """Every section and setting, by its dotted key."""
    for field in kind.fields if isinstance(kind, StructType) else ():
        yield field.name, field.type
        yield from ((f"{field.name}.{key}", inner) for key, inner in _fields(field.type))


def _refuse_unknown(value: object, kind: Type, origin: str, path: str, every: list[str]) -> None:
    if isinstance(kind, VarTupleType) and isinstance(value, list):
        for index, item in enumerate(value):
            _refuse_unknown(item, kind.item_type, origin, f"{path}[{index}]", every)
    if isinstance(kind, StructType) and isinstance(value, dict):
        known = {field.name: field.type for field in kind.fields}
        for name, inner in value.items():
            key = f"{path}.{name}" if path else name
            if name not in known:
                hint = did_you_mean(name, known) or _section_hint(name, every)
                raise InvalidError({origin + key: f"unknown setting{hint}"})
            _refuse_unknown(inner, known[name], origin, key, every)


def _section_hint(name: str, keys: list[str]) -> str:
    """Suggest the section that a misplaced setting belongs in. A line appended to a TOML file joins its last one."""
    sections = [section for section, _, last in (key.rpartition(".") for key in keys) if last == name]
    homes = " or ".join(f"under [{each}]" if each else "above the first section" for each in sections)
    return f"; it belongs {homes}" if homes else ""


def _put(document: dict[str, Any], key: str, value: object) -> None:
    *sections, name = key.split(".")
    for section in sections:
        document = document.setdefault(section, {})
    document[name] = value


def _convert(document: Mapping[str, Any], struct: type[S], name_of: Callable[[str], str], *, strict: bool) -> S:
    try:
        return msgspec.convert(document, struct, strict=strict)
    except msgspec.ValidationError as error:
        problem, key = re.split(r" - at `\$\.", str(error).removesuffix("`"), maxsplit=1)
        if isinstance(kind := dict(_fields(type_info(struct))).get(key), LiteralType):
            problem = f"must be one of {', '.join(map(str, kind.values))}"
        raise InvalidError({name_of(key): problem[0].lower() + problem[1:].replace("`", "")}) from None
