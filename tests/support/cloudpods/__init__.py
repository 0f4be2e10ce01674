"""A stand-in for Cloudpods: a Keystone and a region, each speaking HTTP on a free loopback port.

    with Cloudpods() as cloud:
        cloud.region.host("h1", cpu_count=16)
        cloud.region.guest("vm1", "h1", disks=[10_240], nics=["n1"])
        cloud.region.change("servers", "vm1", status="ready")
        token = cloud.keystone.issue(project="shop")
        settings = CloudpodsSettings(**cloud.settings)

`region` has the builders (builders.py) and `add`, `change`, `delete` and `rows` for any collection (tables.py).
`keystone` issues and revokes tokens. Both have `is_down`, `requests` and `intercept` (server.py).

Where the recordings of the real programs are present, leaving the block fails if either service sent a field that
the real one does not have (real_fields.py).
"""

from tests.support.cloudpods.keystone import PASSWORD, USERNAME, FakeKeystone
from tests.support.cloudpods.real_fields import invented_paths, reply_fields
from tests.support.cloudpods.region import FakeRegion
from tests.support.outside_data import CLOUDPODS_RECORDINGS


class Cloudpods:
    def __init__(self):
        self.keystone = FakeKeystone()
        self.region = FakeRegion(self.keystone)
        self.keystone.list_endpoint("compute_v2", self.region.url)
        self.fields_sent = set()
        """Noted only where the recordings are present. A reply that `intercept` made is left out."""
        if CLOUDPODS_RECORDINGS.find():
            self._note_fields_of(self.keystone)
            self._note_fields_of(self.region)

    @property
    def settings(self):
        """The `[cloudpods]` table."""
        return {"auth_url": f"{self.keystone.url}/v3", "username": USERNAME, "password": PASSWORD}

    def __enter__(self):
        self.keystone.start()
        self.region.start()
        return self

    def __exit__(self, *_):
        self.region.stop()
        self.keystone.stop()
        # Names only, since some tests send a value of the wrong type on purpose.
        if self.fields_sent and (invented := invented_paths(self.fields_sent)):
            raise AssertionError(f"the stand-in sent fields that real Cloudpods does not (real_fields.py): {invented}")

    def _note_fields_of(self, service):
        answer = service.answer

        def answer_and_note(request):
            reply = answer(request)
            self.fields_sent.update(reply_fields(reply.body))
            return reply

        service.answer = answer_and_note
