"""Keystone v3, with Cloudpods' statuses and its list of revoked tokens."""

import secrets
from datetime import UTC, datetime, timedelta

from tests.support.cloudpods.server import Reply, error
from tests.support.cloudpods.tables import Tables

USERNAME, PASSWORD = "scheduler", "correct-horse"
_ALLOW_ALL = {"*": {"*": {"*": "allow"}}}


class FakeKeystone(Tables):
    def __init__(self):
        super().__init__()
        self.password = PASSWORD
        self.logins = []
        """The tokens that were given for the password, oldest first."""
        self.login_seconds = 86_400
        self.catalog = []
        self.rules = {}
        """The rules of policies, by name. A policy that is not listed here allows everything."""
        self._tokens = {}
        self._revoked = []
        self.project("system")

    def project(self, id, domain="default", **fields):
        """Tokens need none. Class metadata does: `metadata={"cls:level": "secret"}`."""
        return self.add("projects", id, domain_id=domain, **fields)

    def issue(self, user="alice", project="p1", domain="default", roles=("member",), policies=None, seconds=86_400):
        """A token. A project's name is its id. `policies` lists names by scope: `{"domain": ["domain-admin"]}`."""
        body = {
            "user": {"id": user, "name": user, "domain": {"id": "default", "name": "Default"}},
            "project": {"id": project, "name": project, "domain": {"id": domain, "name": domain.title()}},
            "roles": [{"id": f"role-{role}", "name": role} for role in roles],
            **({"policies": policies} if policies else {}),
        }
        return self.issue_with_body(body, seconds)

    def issue_with_body(self, body, seconds=86_400):
        token, expiry = f"gAAAA{secrets.token_urlsafe()}", datetime.now(UTC) + timedelta(seconds=seconds)
        self._tokens[token] = body | {"expires_at": f"{expiry:%Y-%m-%dT%H:%M:%S.%f}Z"}
        return token

    def issue_admin(self, user="sysadmin", **options):
        return self.issue(user, "system", roles=["admin"], **options)

    def revoke(self, token):
        self._revoked.append(token)

    def list_endpoint(self, type, url, region="region0", interface="internal"):
        endpoint = {"url": url, "region": region, "region_id": region, "interface": interface}
        self.catalog.append({"type": type, "endpoints": [endpoint]})

    def valid(self, token):
        body = None if token in self._revoked else self._tokens.get(token)
        return body if body and datetime.fromisoformat(body["expires_at"]) > datetime.now(UTC) else None

    def is_admin(self, token):
        return bool(body := self.valid(token)) and body["project"]["name"] == "system"

    def answer(self, request):
        if (request.method, request.path) == ("POST", "/v3/auth/tokens"):
            return self._log_in(request.body["auth"])
        if request.path == "/v3/auth/policies":
            return self._policies_of(self.valid(request.headers.get("X-Auth-Token")))
        if not self.is_admin(request.headers.get("X-Auth-Token")):
            return error(403, "ForbiddenError")
        if request.path == "/v3/auth/tokens":
            body = self.valid(request.headers.get("X-Subject-Token"))
            return Reply(200, {"token": body}) if body else error(401, "InvalidCredentialError")
        if request.path == "/v3/auth/tokens/invalid":
            return Reply(200, {"tokens": self._revoked})
        return self.listing("projects", request.query) if request.path == "/v3/projects" else error(404, "NotFound")

    def _policies_of(self, token):
        if not token:
            return error(401, "UnauthorizedError")
        names = token.get("policies", {"project": ["project-admin"]})
        rules = {scope: [self.rules.get(name, _ALLOW_ALL) for name in listed] for scope, listed in names.items()}
        return Reply(200, {"names": names, "policies": rules})

    def _log_in(self, auth):
        user, project = auth["identity"]["password"]["user"], auth["scope"]["project"]
        if (user["name"], user["password"]) != (USERNAME, self.password):
            return error(401, "InvalidCredentialError")
        token = self.issue(USERNAME, project["name"], roles=["admin"], seconds=self.login_seconds)
        self.logins.append(token)
        return Reply(200, {"token": {**self._tokens[token], "catalog": self.catalog}}, (("X-Subject-Token", token),))
