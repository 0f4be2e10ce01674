"""Samples of use, as they are pushed."""

from datetime import UTC, datetime

from scheduler.model.usage import UsageKey

KEY = UsageKey("shop", "web", "app")
DAY = 86_400


def sample(**fields):
    return KEY._asdict() | fields


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def push(api, *samples):
    reply = api.post("/v1/usage", {"samples": samples})
    assert reply.status_code == 200, reply.json
    return reply.json


def advice(api, *fields, **filters):
    """These fields of each recommendation."""
    items = api.get("/v1/recommendations", query_string=filters).json["items"]
    return [tuple(item[field] for field in fields) for item in items]
