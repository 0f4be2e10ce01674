"""Schemathesis makes valid and invalid calls from `/openapi.json`, to the example region in this process."""

import pytest
import schemathesis
from hypothesis import given
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from scheduler.api.blueprint import GROUPS
from scheduler.api.openapi import openapi_document
from tests.proof.effort import examples

OPERATIONS = [(method.upper(), path) for path, each in openapi_document(GROUPS)["paths"].items() for method in each]
# Last, so that the others find the region whole.
OPERATIONS.sort(key=lambda each: (each == ("PUT", "/v1/inventory"), each[0] == "DELETE", each[0] == "PUT"))


@pytest.fixture(scope="module")
def schema(demo):
    return schemathesis.openapi.from_wsgi("/openapi.json", demo.app)


def known_ids(demo, path):
    """Random ids alone would get no further than 404."""
    collection = path.partition("/{")[0].replace("placements", "history")
    listing = demo.app.test_client().get(collection, query_string={"limit": 20})
    return [each["id"] for each in listing.json["items"]] if "{id}" in path and listing.status_code == 200 else []


@pytest.mark.parametrize(("method", "path"), OPERATIONS)
def test_no_call_gets_a_server_error_or_an_undocumented_answer(demo, schema, method, path):
    checks = [schemathesis.checks.not_a_server_error, status_code_conformance, response_schema_conformance]
    cases = st.one_of([schema[path][method].as_strategy(generation_mode=mode) for mode in GenerationMode])

    @examples(8)
    @given(cases, st.sampled_from([*known_ids(demo, path), *[None] * 5]))
    def call(case, known_id):
        if known_id:
            case.path_parameters["id"] = known_id
        case.validate_response(case.call(), checks=checks)

    call()
