import marshmallow
import pytest

from scheduler.api.routing import load
from scheduler.api.schemas.base import Schema
from scheduler.api.schemas.fields import Many, Name, Whole
from scheduler.model.errors import InvalidError


class Span(Schema):
    low = Whole(most=9)
    high = Whole(most=9)

    @marshmallow.pre_load
    def rename(self, data, **_):
        return {"low" if key == "from" else key: value for key, value in data.items()}

    @marshmallow.validates("high")
    def is_not_seven(self, value, **_):
        if value == 7:
            raise marshmallow.ValidationError("must not be 7")

    @marshmallow.validates_schema
    def is_in_order(self, stated, **_):
        if stated["low"] > stated["high"]:
            raise marshmallow.ValidationError("is upside down")

    @marshmallow.post_load
    def with_width(self, stated, **_):
        return stated | {"width": stated["high"] - stated["low"]}

    def check(self, stated):
        return {} if stated["width"] else {"high": "must differ from low"}


class Spans(Schema):
    name = Name(pre_load=str.strip, post_load=str.upper)
    spans = Many(Span)


def test_hooks_of_schemas_and_of_fields_change_what_is_loaded():
    loaded = load(Spans(), {"name": " a ", "spans": [{"from": 1, "high": 3}]})

    assert loaded == {"name": "A", "spans": ({"low": 1, "high": 3, "width": 2},)}


@pytest.mark.parametrize(
    ("span", "errors"),
    [
        ({"low": 2, "high": 1}, {"spans[0]": "is upside down"}),
        ({"low": 2, "high": 7}, {"spans[0].high": "must not be 7"}),
        ({"low": 2, "high": 2}, {"spans[0].high": "must differ from low"}),
        ({"low": 2, "high": 3, "x": 1}, {"spans[0].x": "unknown field"}),
    ],
)
def test_hooks_refuse_with_the_path_of_the_fault(span, errors):
    with pytest.raises(InvalidError) as caught:
        load(Spans(), {"spans": [span]})

    assert caught.value.errors == errors
