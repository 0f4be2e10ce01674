import pytest

from scheduler.demo import load_demo
from tests.support.api import Api, Clock


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The example region, in this process. A module's tests share it."""
    api = Api(f"sqlite:///{tmp_path_factory.mktemp('demo')}/ledger.db", Clock())
    load_demo(api.manager)
    yield api
    api.manager.stop()
