import pytest

from tests.clients.bench import Bench
from tests.clients.stand_in import StandIn
from tests.support.provider import Provider, Reply

collect_ignore = ["heavy"]  # `make test-clients` names it


@pytest.fixture(autouse=True)
def _no_aws_files(monkeypatch, tmp_path, _sealed_off):
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / name.lower()))


@pytest.fixture
def stand_in(provider):
    provider.script = StandIn()
    return provider


@pytest.fixture
def bench(project):
    with Provider(lambda request: Reply(status=403)) as way_out:
        yield Bench(way_out.url)
    assert [request.target for request in way_out.seen] == [], "a call went past the proxy"
