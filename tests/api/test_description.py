import re

from openapi_spec_validator import validate

from scheduler.api.blueprint import GROUPS


def test_openapi_document_is_valid_and_has_every_route(api):
    document = api.get("/openapi.json").json

    validate(document)
    served = {
        (method.lower(), re.sub(r"<(\w+)>", r"{\1}", rule.rule))
        for rule in api.app.url_map.iter_rules()
        if rule.endpoint.startswith("api.")
        for method in rule.methods - {"HEAD", "OPTIONS"}
    }
    assert {(method, path) for path, methods in document["paths"].items() for method in methods} == served


def test_every_example_in_the_document_is_a_valid_body():
    routes = [route for group in GROUPS for route in group.routes if route.example]

    assert len(routes) >= 4
    assert all(route.body.load(route.example) for route in routes)


def test_health_routes_answer(api):
    assert api.get("/ping").text == "pong"
    assert [api.get(path).json["status"] for path in ("/healthz", "/readyz")] == ["ok", "ok"]
