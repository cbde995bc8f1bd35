import httpx2
import pytest

from sion.addresses import PrivateAddress
from sion.agent.models import Fault, ModelFailure
from tests.agent.models.remotes import opened, prompt
from tests.certificates import certified
from tests.model_servers import KEY, Answer, model_server


class Resolver:
    """Gives each answer in turn."""

    def __init__(self, *answers):
        self._answers = list(answers)

    async def resolve(self, host, port, family):
        if not (addresses := self._answers.pop(0).split()):
            raise OSError("Name or service not known")
        return [{"host": address} for address in addresses]


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture
def dialled(monkeypatch):
    """The requests that would have left. None does, and none is answered."""
    requests = []

    async def refuse(self, request):
        requests.append(request)
        raise httpx2.ConnectError("refused")

    monkeypatch.setattr(httpx2.AsyncHTTPTransport, "handle_async_request", refuse)
    return requests


def groq(url, resolver=None, **environment):
    return opened("groq:m", {"GROQ_API_KEY": KEY, "GROQ_BASE_URL": url} | environment, resolver)


async def fault_of(model):
    with pytest.raises(ModelFailure) as raised:
        await model.reply(prompt())
    return raised.value.fault


@pytest.mark.parametrize("host", ["10.0.0.5", "192.168.1.9", "[fd00::1]", "0.0.0.0"])
async def test_only_local_reaches_a_private_address(host, dialled):
    url = f"http://{host}:8080/v1"
    with pytest.raises(PrivateAddress, match=r"GROQ_BASE_URL.*local:MODEL"):
        async with groq(url):
            pass
    async with opened("local:m", {"SION_LOCAL_MODEL_URL": url}) as model:
        assert await fault_of(model) is Fault.BUSY
    assert [request.url.host for request in dialled] == [host.strip("[]")]


async def test_a_name_is_checked_for_each_request_and_the_checked_address_is_used(dialled):
    resolver = Resolver("2600::1 8.8.8.8", "8.8.8.8 10.0.0.5", "")
    async with groq("https://gateway.example/v1?version=2", resolver) as model:
        assert [await fault_of(model) for _ in range(3)] == [Fault.BUSY, Fault.DENIED, Fault.BUSY]
    path = "/v1/chat/completions?version=2"
    assert [str(each.url) for each in dialled] == [
        f"https://[2600::1]{path}",
        f"https://8.8.8.8{path}",
    ]
    names = {(each.headers["host"], each.extensions["sni_hostname"]) for each in dialled}
    assert names == {("gateway.example", "gateway.example")}


async def test_a_name_may_lead_to_loopback_and_its_certificate_is_checked(tmp_path):
    path = tmp_path / "gateway.pem"
    tls = certified("gateway.example", path)
    async with model_server(lambda body: Answer("Hi."), tls=tls) as server:

        def named(host):
            url = server.url.replace("127.0.0.1", host)
            return groq(url, Resolver("127.0.0.1"), SSL_CERT_FILE=str(path))

        async with named("gateway.example") as model:
            assert (await model.reply(prompt())).text == "Hi."
        async with named("other.example") as model:
            assert await fault_of(model) is Fault.DENIED
    assert len(server.requests) == 1


async def test_the_environments_proxy_is_used_but_not_for_loopback():
    async with (
        model_server(lambda body: Answer("Proxied.")) as proxy,
        model_server(lambda body: Answer("Direct.")) as server,
    ):
        for url, text in (("http://gateway.example/v1", "Proxied."), (server.url, "Direct.")):
            async with groq(url, Resolver(), HTTP_PROXY=proxy.root) as model:
                assert (await model.reply(prompt())).text == text
