"""Fields that take one JSON type each, and say plainly what is wrong with anything else."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from marshmallow import ValidationError, fields, validate

from scheduler.api.schemas.base import MAX_ERRORS, Schema, load_field
from scheduler.files.long_lists import LongList
from scheduler.model.values import limits
from scheduler.model.values.ids import is_id
from scheduler.model.values.packed import Packed
from scheduler.model.values.times import iso_time, last_ms_of, ms_of
from scheduler.model.values.units import Amount, from_milli, to_milli
from scheduler.topology.cpu_lists import format_cpu_list, listed_cpus, parse_cpu_list


def described(description: str | None, options: dict[str, Any], **constraints: Any) -> dict[str, Any]:
    return options | {"metadata": constraints | ({"description": description} if description else {})}


class Text(fields.String):
    def __init__(self, description: str | None = None, *, longest: int = limits.ID_LENGTH, **options: Any):
        super().__init__(**described(description, options, maxLength=longest))
        self._longest = longest

    def _deserialize(self, value: Any, *_: Any, **__: Any) -> str:
        if not isinstance(value, str):
            raise ValidationError("must be text")
        if len(value) > self._longest:
            raise ValidationError(f"must be at most {self._longest} characters long")
        if limits.UNPRINTABLE.search(value):
            raise ValidationError("must not contain control characters")
        return value


class Name(Text):
    def _deserialize(self, value: Any, *_: Any, **__: Any) -> str:
        if value == "":
            raise ValidationError("must not be empty")
        return super()._deserialize(value)


class Id(Name):
    def _deserialize(self, value: Any, *_: Any, **__: Any) -> str:
        if isinstance(value, str) and is_id(value):
            return value
        # Any other fault in the text has its own message.
        super()._deserialize(value)
        raise ValidationError("must not contain '/', nor be '.' or '..'")


class Moment(fields.String):
    """ISO 8601, loaded as milliseconds since the epoch. Without an offset it is UTC."""

    wording = "must be a time such as 2026-01-05T10:30:00Z (in a URL, + is %2B)"

    def __init__(self, description: str | None = None, **options: Any) -> None:
        super().__init__(**described(description, options, format="date-time"))

    def _deserialize(self, value: Any, *_: Any, **__: Any) -> Any:
        try:
            return self._parse(value)
        except (TypeError, ValueError, OverflowError):
            raise ValidationError(self.wording) from None

    def _parse(self, text: str) -> Any:
        return ms_of(text)


class LastMoment(Moment):
    def _parse(self, text: str) -> Any:
        return last_ms_of(text)


class Time(Moment):
    """Loaded as text in UTC, to the millisecond, as a record stores it."""

    wording = "must be a time such as 2026-01-05T10:30:00Z"

    def _parse(self, text: str) -> Any:
        return iso_time(ms_of(text))


class OneOf(fields.String):
    def __init__(self, choices: Sequence[str], description: str | None = None, **options: Any) -> None:
        wording = f"must be one of {', '.join(choices)}"
        super().__init__(
            validate=validate.OneOf(choices, error=wording),
            error_messages={"invalid": wording},
            **described(description, options),
        )


class Flag(fields.Boolean):
    def __init__(self, description: str | None = None, **options: Any) -> None:
        super().__init__(**described(description, options))

    def _deserialize(self, value: Any, *_: Any, **__: Any) -> bool:
        if not isinstance(value, bool):
            raise ValidationError("must be true or false")
        return value


def _in_range(value: Any, least: Amount, most: Amount) -> Amount:
    if type(value) not in (int, float):
        raise ValidationError("must be a number")
    if isinstance(value, float) and not math.isfinite(value):
        raise ValidationError("must be a finite number")
    if value < least:
        raise ValidationError("must not be negative" if least == 0 else f"must be at least {least:,}")
    if value > most:
        raise ValidationError(f"must be at most {most:,}")
    return value  # type: ignore[no-any-return]


class Whole(fields.Integer):
    def __init__(self, description: str | None = None, *, least: int = 0, most: int, **options: Any) -> None:
        super().__init__(**described(description, options, minimum=least, maximum=most))
        self._range = least, most

    def _deserialize(self, value: Any, *_: Any, **__: Any) -> int:
        if _in_range(value, *self._range) % 1:
            raise ValidationError("must be a whole number")
        return int(value)


class Decimal(fields.Float):
    """Rounded to the nearest thousandth."""

    def __init__(self, description: str | None = None, *, least: Amount = 0, most: Amount, **options: Any):
        super().__init__(**described(description, options, minimum=least, maximum=most))
        self._range = least, most

    def _deserialize(self, value: Any, *_: Any, **__: Any) -> Amount:
        if 0 < _in_range(value, *self._range) < 0.001:
            raise ValidationError("must be 0, or at least 0.001")
        return from_milli(to_milli(value))


class Reading(Decimal):
    """A measurement, which is not rounded."""

    def _deserialize(self, value: Any, *_: Any, **__: Any) -> Amount:
        return _in_range(value, *self._range)


class Many(fields.List[Any]):
    """A list, loaded as a tuple, or as `Packed` if it is a `LongList`. Its length is checked before its items are."""

    def __init__(
        self,
        item: fields.Field[Any] | type[Schema],
        description: str | None = None,
        *,
        least: int = 0,
        most: int = limits.NAMES_PER_LIST,
        unique_by: Callable[[Any], Hashable] | None = None,
        **options: Any,
    ) -> None:
        inner = item if isinstance(item, fields.Field) else fields.Nested(item)
        super().__init__(inner, **described(description, options, minItems=least, maxItems=most))
        self._least, self._most, self._unique_by = least, most, unique_by

    def _deserialize(self, value: Any, *_: Any, **__: Any) -> Any:
        if not isinstance(value, (list, LongList)):
            raise ValidationError("must be a list")
        if len(value) < self._least:
            raise ValidationError("must not be empty")
        if len(value) > self._most:
            raise ValidationError(f"must have at most {self._most:,} items")
        items: list[Any] | Packed = [] if isinstance(value, list) else Packed()
        errors: dict[int, Any] = {}
        first_index: dict[Hashable, int] = {}
        for index, raw in enumerate(value):
            try:
                items.append(item := load_field(self.inner, raw))
            except ValidationError as error:
                errors[index] = error.messages
            else:
                key = self._unique_by(item) if self._unique_by else None
                if key is not None and first_index.setdefault(key, index) != index:
                    duplicate = [f"duplicate: {key!r} is also item {first_index[key]}"]
                    errors[index] = {"id": duplicate} if isinstance(raw, dict) else duplicate
            if len(errors) == MAX_ERRORS:
                break
        if errors:
            raise ValidationError(errors)
        return tuple(items) if isinstance(items, list) else items


class Labels(fields.Dict):
    def __init__(self, description: str | None = None, value: fields.Field[Any] | None = None, **options: Any) -> None:
        self._key, self._value = Name(longest=limits.TEXT_LENGTH), value or Text(longest=limits.TEXT_LENGTH)
        super().__init__(self._key, self._value, **described(description, options))

    def _deserialize(self, value: Any, *_: Any, **__: Any) -> Any:
        if not isinstance(value, dict):
            raise ValidationError("must be an object")
        if len(value) > limits.NAMES_PER_LIST:
            raise ValidationError(f"must have at most {limits.NAMES_PER_LIST:,} keys")
        labels = {}
        for key, label in value.items():
            try:
                labels[self._key.deserialize(key)] = self._value.deserialize(label)
            except ValidationError as error:
                raise ValidationError({key: error.messages}) from None
        return labels


class LabelMatch(Labels):
    """Each key with a list of values, or with one."""

    def __init__(self, description: str, **options: Any) -> None:
        values = Many(Text(longest=limits.TEXT_LENGTH))
        values.metadata = {**values.metadata, "type": ["array", "string"]}
        super().__init__(description, values, **options)

    def _deserialize(self, value: Any, *_: Any, **__: Any) -> Any:
        if isinstance(value, dict):
            value = {key: [each] if isinstance(each, str) else each for key, each in value.items()}
        return super()._deserialize(value)


class CpuList(Text):
    """Loaded in its shortest form, so that equal sets are equal text."""

    def __init__(self, description: str | None = None, *, repeats: bool = False, **options: Any) -> None:
        super().__init__(description, longest=limits.CPU_LIST_LENGTH, **options)
        self._parse = listed_cpus if repeats else parse_cpu_list

    def _deserialize(self, value: Any, *_: Any, **__: Any) -> str:
        if not isinstance(value, str):
            raise ValidationError('must be text, such as "0-7,16"')
        try:
            return format_cpu_list(self._parse(super()._deserialize(value)))
        except ValueError as problem:
            raise ValidationError(str(problem)) from None
