"""Validated YAML documents: configs, recipes and manifests."""

import io
import math
import re
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from treescout.edge.errors import InputError
from treescout.edge.files import read_bytes

MAX_DOCUMENT_BYTES = 1 << 20
MAX_NESTING = 32
MAX_VALUES = 20_000  # a manifest of 1,000 species has about 2,500

T = TypeVar("T")
R = TypeVar("R", bound="Record")


class Record(BaseModel):
    """An immutable mapping with typed keys, in which a misspelt key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class _StrictLoader(yaml.SafeLoader):
    """Refuses a repeated key, which PyYAML would silently overwrite, and runaway nesting or aliases."""

    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.depth, self.values = 0, 0.0
        self.values_in: dict[yaml.Node | None, float] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        is_alias, before = self.check_event(yaml.AliasEvent), self.values
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise yaml.MarkedYAMLError(problem=f"nested deeper than the limit of {MAX_NESTING} levels")
        node = super().compose_node(parent, index)
        self.depth -= 1
        # An alias counts as all that it stands for, which has no end if it is inside that.
        self.values += self.values_in.get(node, math.inf) if is_alias else 1
        if self.values > MAX_VALUES:
            raise yaml.MarkedYAMLError(problem=f"more than the limit of {MAX_VALUES:,} values, with aliases spelt out")
        self.values_in[node] = self.values - before
        return node

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        """YAML 1.1 would read the heading 045 as octal, and 2:00 in base 60. As text, the schema decides."""
        if kind is yaml.ScalarNode and re.fullmatch(r"[-+]?(0\d+|\d+(:[\d.]+)+)", value):
            return self.DEFAULT_SCALAR_TAG
        return super().resolve(kind, value, implicit)

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is set twice", problem_mark=key.start_mark)
            seen.add(key.value)
        return node


def read_yaml(path: Path) -> Any:
    try:
        # As a stream, since PyYAML would quote the faulty line of a string, and that may hold a password.
        return yaml.load(io.BytesIO(read_bytes(path, MAX_DOCUMENT_BYTES)), _StrictLoader) or {}
    except (yaml.YAMLError, ValueError) as error:
        problem = " ".join(str(error).replace('in "<file>",', "at").split())
        raise InputError(f"{path} is not valid YAML: {problem}") from error


def validate(content: Any, schema: type[T], origin: Path | str) -> T:
    """Check parsed content against a schema. The error names each key at fault."""
    try:
        return TypeAdapter(schema).validate_python(content)
    except ValidationError as error:
        faults = (
            f"{'.'.join(map(str, fault['loc'])) or 'top level'}: "
            f"{'unknown key' if fault['type'] == 'extra_forbidden' else fault['msg'].removeprefix('Value error, ')}"
            for fault in error.errors()[:5]
        )
        raise InputError(f"{origin}: {'; '.join(faults)}") from error


def read_document(path: Path, schema: type[T]) -> T:
    return validate(read_yaml(path), schema, path)


def settings(given: R | Path | str | None, schema: type[R]) -> R:
    """Settings as the API takes them: the record itself, a YAML file, or None for the defaults."""
    if isinstance(given, Path | str):
        return read_document(Path(given), schema)
    return given or schema()


def write_document(path: Path, record: Record, *, defaults: bool = True) -> None:
    content = record.model_dump(mode="json", exclude_none=True, exclude_defaults=not defaults)
    path.write_bytes(yaml.safe_dump(content, sort_keys=False, allow_unicode=True, encoding="utf-8"))
