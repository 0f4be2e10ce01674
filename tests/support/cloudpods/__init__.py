"""A stand-in for Cloudpods: a Keystone and a region, each speaking HTTP on a free loopback port.

    with Cloudpods() as cloud:
        cloud.region.host("h1", cpu_count=16)
        cloud.region.guest("vm1", "h1", disks=[10_240], nics=["n1"])
        cloud.region.change("servers", "vm1", status="ready")
        token = cloud.keystone.issue(project="shop")
        settings = CloudpodsSettings(**cloud.settings)

`region` has the builders (builders.py) and `add`, `change`, `delete` and `rows` for any collection (tables.py).
`keystone` issues and revokes tokens. Both have `is_down`, `requests` and `intercept` (server.py).
"""

from tests.support.cloudpods.keystone import PASSWORD, USERNAME, FakeKeystone
from tests.support.cloudpods.region import FakeRegion


class Cloudpods:
    def __init__(self):
        self.keystone = FakeKeystone()
        self.region = FakeRegion(self.keystone)
        self.keystone.list_endpoint("compute_v2", self.region.url)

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
