"""Cloudpods' list calls. Each gives all that was asked for, or raises."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from scheduler.cloudpods.admin_client import REGION, AdminClient
from scheduler.cloudpods.region.table import Raw, Table
from scheduler.model.source import SourceError

PAGE_ROWS = 1000
_EMPTY_PAGES = 3
# Without these a list hides other owners' rows, and emulated, system and recycled ones, which all take up room.
_UNHIDDEN = {"scope": "system", "show_emulated": "true", "system": "true", "pending_delete": "all"}


class _Numbers(msgspec.Struct):
    total: int = 0
    limit: int = 0


def clause(field: str, operator: str, *values: object) -> str:
    """Quoted, since the region ends a bare word at a space or a colon."""
    return f"{field}.{operator}({','.join(json.dumps(str(value)) for value in values)})"


class Lister:
    def __init__(self, client: AdminClient) -> None:
        self._client = client

    def rows(self, table: Table[Any], *filters: str) -> Iterator[Raw]:
        """Each page starts after the last key of the one before. An offset would skip a row for each one deleted."""
        query = {"order_by": table.key, "order": "asc", "limit": PAGE_ROWS, "details": str(table.details).lower()}
        query |= {} if table.details else _numbered("field", table.fields)
        seen: set[object] = set()
        after: tuple[str, ...] = ()
        empty_pages = 0
        while empty_pages < _EMPTY_PAGES:
            page, numbers = self._page(table, query | _numbered("filter", (*filters, *after)))
            for raw in page:
                key = raw.get(table.key)
                if not key or not isinstance(key, str if table.key == "id" else int) or key in seen:
                    raise SourceError(f"{table.service} listed {table.collection} with a missing or repeated id")
                seen.add(key)
                yield raw
            # The count is taken before the rows, so a full page may have more behind it than the count says.
            if numbers.total <= len(page) < (numbers.limit or PAGE_ROWS):
                return
            after = (clause(table.key, "gt", page[-1][table.key]),) if page else after
            empty_pages += not page
        raise SourceError(f"{table.service} counts more {table.collection} than it lists")

    def summary(self, table: Table[Any]) -> tuple[int, str]:
        """How many rows there are, and when the last change to one was made."""
        query = {"order_by": "updated_at", "order": "desc", "limit": 1, "details": "false", "field.0": "updated_at"}
        page, numbers = self._page(table, query)
        return numbers.total, str(page[0].get("updated_at", "")) if page else ""

    def quotas(self, collection: str, domain: str | None = None) -> list[Raw]:
        """The domains' own, or all within one domain. They come unpaged."""
        path, query = ("projects", {"project_domain": domain}) if domain else ("domains", {})
        return self._get(REGION, f"/{collection}/{path}", collection, query)[0]

    def _page(self, table: Table[Any], query: Mapping[str, object]) -> tuple[list[Raw], _Numbers]:
        return self._get(table.service, f"/{table.collection}", table.collection, {**_UNHIDDEN, **query})

    def _get(self, service: str, path: str, collection: str, query: Mapping[str, object]) -> tuple[list[Raw], _Numbers]:
        status, body = self._client.get(service, path, query)
        if status != 200:
            raise SourceError(f"{service} answered {path} with status {status}")
        try:
            page = body[collection]
            if isinstance(page, list) and all(isinstance(raw, dict) for raw in page):
                return page, msgspec.convert(body, _Numbers)
        except (msgspec.ValidationError, LookupError, TypeError):
            pass
        raise SourceError(f"{service} answered {path} with something other than a list")


def _numbered(name: str, values: tuple[str, ...]) -> dict[str, str]:
    return {f"{name}.{at}": value for at, value in enumerate(values)}
