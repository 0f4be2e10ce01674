"""Rows, and the list handler that all of Cloudpods' services share."""

import itertools
import re
from collections import defaultdict
from datetime import datetime, timedelta

from tests.support.cloudpods.server import Reply, Server

_EPOCH = datetime(2025, 1, 1)
_UNLISTED = {"hosts": {"cpu_desc", "cpu_microcode", "storage_info", "ipmi_info", "uefi_info"}}
_DETAILS = {"metadata", "shared_domains", "shared_projects", "nic_info", "additional_wires"}
_SWITCHES = {"is_emulated": "show_emulated", "is_system": "system", "pending_deleted": "pending_delete"}


class Tables(Server):
    def __init__(self):
        super().__init__()
        self.page_limit = 2048
        self._tables = defaultdict(dict)
        self._writes = itertools.count(1)

    def add(self, collection, id=None, **fields):
        """Creates or replaces a row. Without an id it is a link, which has a `row_id`."""
        with self.lock:
            now, number = self._now(), next(self._writes)
            key = {"row_id": number} if id is None else {"id": id, "name": id}
            row = self._tables[collection][id or number] = {**key, "created_at": now, "updated_at": now, **fields}
            return row

    def change(self, collection, key, **fields):
        with self.lock:
            self._tables[collection][key].update({"updated_at": self._now(), **fields})

    def delete(self, collection, id=None, **where):
        """Deletes the row with this id, or all that have these fields. Links to it stay."""
        with self.lock:
            for row in self.rows(collection, **where, **({"id": id} if id else {})):
                del self._tables[collection][_key_of(row)]

    def rows(self, collection, **where):
        with self.lock:
            rows = self._tables[collection].values()
            return [row for row in rows if all(row.get(field) == value for field, value in where.items())]

    def row(self, collection, id):
        return self._tables[collection].get(id)

    def details(self, collection, row):
        """What the service works out for a row."""
        return {}

    def is_hidden(self, collection, row, query):
        return any(row.get(flag) and query.get(switch) not in ("true", "all") for flag, switch in _SWITCHES.items())

    def columns(self, collection, query):
        """`distinct-fields`: unpaged, with every value as text."""
        fields = _numbered(query, "field")
        found = {tuple(_as_text(row.get(field)) for field in fields) for row in self.matching(collection, query)}
        rows = [dict(zip(fields, values, strict=True)) for values in sorted(found)]
        return Reply(200, {collection.removesuffix("s"): {"extra_fields": [], "fields": rows}})

    def matching(self, collection, query):
        rows = self.rows(collection) if query.get("scope") == "system" else []
        if tests := [_test_of(clause) for clause in _numbered(query, "filter")]:
            join = any if query.get("filter_any") == "true" else all
            rows = [row for row in rows if join(test(row) for test in tests)]
        for joint in _numbered(query, "joint_filter"):
            other, theirs, ours, clause = re.fullmatch(r"(\w+)\.(\w+)\((\w+)\)\.(.*)", joint).groups()
            referred = {row[theirs] for row in filter(_test_of(clause), self.rows(other))}
            rows = [row for row in rows if row[ours] in referred]
        return [row for row in rows if not self.is_hidden(collection, row, query)]

    def listing(self, collection, query):
        rows = self.matching(collection, query)
        order = query.get("order_by", "created_at")
        rows.sort(key=lambda row: (row[order], _key_of(row)), reverse=query.get("order") != "asc")
        limit, offset = min(int(query.get("limit", 0)) or self.page_limit, self.page_limit), int(query.get("offset", 0))
        page = [self._shown(collection, row, query) for row in rows[offset : offset + limit]]
        numbers = {"total": len(rows), "limit": limit, "offset": offset} if rows else {}
        return Reply(200, {collection: page, **{name: number for name, number in numbers.items() if number}})

    def _shown(self, collection, row, query):
        if query.get("details", "true") == "true":
            row = row | self.details(collection, row)
        else:
            row = {field: value for field, value in row.items() if field not in _DETAILS}
        # An admin who names fields gets those, even the ones that a list otherwise leaves out.
        shown = _numbered(query, "field") or row.keys() - _UNLISTED.get(collection, set())
        return {field: row[field] for field in shown if row.get(field) not in (None, "", [], {})}

    def _now(self):
        """Each write takes a second or two, so that tests need no clock."""
        return f"{_EPOCH + timedelta(seconds=next(self._writes)):%Y-%m-%dT%H:%M:%S}.000000Z"


def _key_of(row):
    return row.get("id") or row["row_id"]


def _as_text(value):
    return "" if value is None else str(int(value) if isinstance(value, bool) else value)


def _numbered(query, name):
    return [value for key, value in query.items() if re.fullmatch(rf"{name}(\.\d+)?", key)]


def _test_of(clause):
    field, operator, arguments = re.fullmatch(r"(\w+)\.(\w+)\((.*)\)", clause).groups()
    # Outside quotes, a space or a colon ends a word too.
    words = [
        re.sub(r"\\(.)", r"\1", quoted) or bare
        for quoted, bare in re.findall(r'"((?:[^"\\]|\\.)*)"|([^ :,]+)', arguments)
    ]
    if operator == "in":
        choices = set(words)
        return lambda row: str(row.get(field)) in choices
    (bound,) = words
    if operator == "startswith":
        return lambda row: row[field].startswith(bound)
    bound = {"row_id": int, "updated_at": lambda text: text.replace(" ", "T")}.get(field, str)(bound)
    return {"gt": lambda row: row[field] > bound, "ge": lambda row: row[field] >= bound}[operator]
