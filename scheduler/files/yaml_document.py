"""YAML, read by what each field is meant to hold.

YAML's own rules make 8 of `id: 010`, false of `zone: no` and 1.1 of `rack: 1.10`. Here the model's types say
which values are numbers or truths, and every other value stays the text that was written.
"""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import yaml
from msgspec import inspect
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from scheduler.files.text import TextFile
from scheduler.files.values import parse_truth
from scheduler.model import limits
from scheduler.model.errors import InvalidError
from scheduler.model.units import parse_mib

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAG = "tag:yaml.org,2002:"
_PLAIN_TAGS = {_TAG + name for name in ("str", "int", "float", "bool", "null", "map", "seq")}
_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9][0-9_]{0,30})(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_NO_BREAK_SPACE_AS_SYNTAX = re.compile(r"^[ \-]*(\w+:)?\u00a0", re.MULTILINE)
_MAX_DEPTH = 32
# Aliases may grow a document this many times over: room for a host of many devices on each short line.
_MAX_GROWTH = 100
_CHARACTERS_PER_NODE = 8


def parse_yaml(file: TextFile, model: type) -> tuple[Any, Mapping[str, int]]:
    """The content, and the line of each object in its top-level lists."""
    if pasted := _NO_BREAK_SPACE_AS_SYNTAX.search(file.text):
        line_number = file.text.count("\n", 0, pasted.start()) + 1
        raise file.error("has a no-break space where YAML needs a plain one", line_number)
    try:
        _check_events(file)
        roots = [root for root in yaml.compose_all(file.text, _LOADER) if root.tag != _TAG + "null"]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        has_tab = line and re.match(r" *\t", [*file.text.split("\n"), ""][line - 1])
        problem = "indent with spaces, not tabs" if has_tab else error.problem
        raise file.error(f"is not valid YAML: {problem}", line) from None
    except yaml.YAMLError as error:
        raise file.error(f"is not valid YAML: {str(error).splitlines()[0]}") from None
    if not roots:
        raise file.error("is empty")
    if len(roots) > 1:
        raise file.error("a second document starts here; a file holds one", roots[1].start_mark.line + 1)
    reader = _Reader(file)
    return reader.read(roots[0], inspect.type_info(model), 0), reader.lines_in(roots[0])


def _check_events(file: TextFile) -> None:
    """Comes before composing, which recurses in C and would crash on deep nesting."""
    depth = 0
    for event in yaml.parse(file.text, _LOADER):
        line = event.start_mark.line + 1 if event.start_mark else None
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > _MAX_DEPTH:
            raise file.error("is nested too deeply", line)
        if (tag := getattr(event, "tag", None)) and tag not in _PLAIN_TAGS:
            problem = f"the tag {tag.replace(_TAG, '!!')} is not supported"
            raise file.error(f"{problem}; quote text that starts with '!'", line)


class _Reader:
    def __init__(self, file: TextFile) -> None:
        self._file = file
        self._characters_left = min(2**20 + _MAX_GROWTH * len(file.text), limits.INVENTORY_BYTES)

    def read(self, node: Node, expected: inspect.Type | None, depth: int, field: str = "") -> Any:
        self._spend(node, depth)
        kinds = expected.types if isinstance(expected, inspect.UnionType) else (expected,)
        if isinstance(node, MappingNode):
            entries = self._entries(node, depth).items()
            return {key: self.read(value, _type_of_field(kinds[0], key), depth + 1, key) for key, value in entries}
        if isinstance(node, SequenceNode):
            return [self.read(item, getattr(kinds[0], "item_type", None), depth + 1) for item in node.value]
        assert isinstance(node, ScalarNode)
        if node.tag == _TAG + "null":
            return None
        if node.style in ("|", ">"):
            # A long condition is written as a block, and no field holds a line break.
            return " ".join(filter(None, map(str.strip, node.value.split("\n"))))
        try:
            # A quoted value is text whatever the field wants, as it is in JSON.
            return node.value if node.style else _scalar(node.value, kinds[0], field)
        except ValueError as error:
            raise self._error(node, str(error)) from None

    def lines_in(self, root: Node) -> dict[str, int]:
        lists = self._entries(root, 0).items() if isinstance(root, MappingNode) else ()
        return {
            f"{key}[{index}]": item.start_mark.line + 1
            for key, value in lists
            if isinstance(value, SequenceNode)
            for index, item in enumerate(value.value)
        }

    def _entries(self, node: MappingNode, depth: int) -> dict[str, Node]:
        own: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        for key, value in node.value:
            self._spend(key, depth)
            if not isinstance(key, ScalarNode):
                raise self._error(key, "a key must be text")
            if key.tag == _TAG + "merge":
                for source in self._merge_sources(value):
                    self._spend(source, depth + 1)
                    merged = self._entries(source, depth + 1) | merged
            elif key.value in own:
                raise self._error(key, f"the key {key.value!r} appears twice")
            else:
                own[key.value] = value
        return merged | own

    def _merge_sources(self, value: Node) -> Iterator[MappingNode]:
        for source in value.value if isinstance(value, SequenceNode) else [value]:
            if not isinstance(source, MappingNode):
                raise self._error(source, "only a mapping can be merged with <<")
            yield source

    def _spend(self, node: Node, depth: int) -> None:
        self._characters_left -= _CHARACTERS_PER_NODE + len(node.value)
        if self._characters_left < 0 or depth > _MAX_DEPTH:
            raise self._error(node, "aliases expand the file too far")

    def _error(self, node: Node, problem: str) -> InvalidError:
        return self._file.error(problem, node.start_mark.line + 1)


def _type_of_field(owner: inspect.Type | None, key: str) -> inspect.Type | None:
    if isinstance(owner, inspect.StructType):
        return next((field.type for field in owner.fields if field.name == key), None)
    return owner.value_type if isinstance(owner, inspect.DictType) else None


def _scalar(text: str, expected: inspect.Type | None, field: str) -> Any:
    if isinstance(expected, inspect.BoolType):
        return parse_truth(text)
    if not isinstance(expected, inspect.IntType | inspect.FloatType):
        return text
    if field.endswith("_mib") and text[-1:].isalpha():
        return parse_mib(text)
    if re.fullmatch(r"0[0-9]+", text):
        raise ValueError(f"{text} is octal to some readers of YAML; remove the leading zero")
    if not _NUMBER.fullmatch(text) or not math.isfinite(number := float(text.replace("_", ""))):
        raise ValueError(f"{text!r} is not a number")
    return int(number) if number.is_integer() else number
