import socket
import threading

import pytest
import torch
from huggingface_hub import constants, hf_api
from transformers.utils import hub as transformers_hub

from hf_apneap.modeling.loading import load_model
from tests.patch.loopback_hub import TOKEN, LoopbackHub
from tests.patch.making import save_base, with_task_adapter
from tests.tagger import save_tagger

torch.set_num_threads(1)  # Sums are then rounded alike on any number of cores, and tiny models run sooner.


@pytest.fixture(autouse=True)
def seeded():
    """PEFT draws a new adapter from torch's own generator, which differs from run to run."""
    torch.manual_seed(0)


@pytest.fixture(scope="session", autouse=True)
def tagger(tmp_path_factory):
    """The default finder of people is a tiny one, so that only the test of the real one downloads it."""
    folder = save_tagger(tmp_path_factory.mktemp("tagger"))
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr("hf_apneap.finding.tagger.FINDER", str(folder))
        yield folder


@pytest.fixture
def base(tmp_path):
    return save_base(tmp_path / "base")


@pytest.fixture
def task(base, tmp_path):
    with_task_adapter(load_model(base)).save_pretrained(tmp_path / "task")
    return tmp_path / "task"


@pytest.fixture
def hub(tmp_path_factory, monkeypatch):
    """An empty Hub on loopback that this process and its children are logged in to, with an empty cache."""
    server, home = LoopbackHub(), tmp_path_factory.mktemp("hf-home")
    settings = {"HF_HOME": home, "HF_HUB_CACHE": home / "hub", "HF_TOKEN_PATH": home / "token"}
    for name, value in settings.items():
        monkeypatch.setenv(name, str(value))
        monkeypatch.setattr(constants, name, str(value))
    for name, value in {"HF_HUB_DISABLE_XET": True, "HF_HUB_OFFLINE": False}.items():
        monkeypatch.setenv(name, str(int(value)))
        monkeypatch.setattr(constants, name, value)
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    # The client read HF_ENDPOINT when it was imported.
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
    for client in (hf_api.api, transformers_hub.hf_api()):
        monkeypatch.setattr(client, "endpoint", server.url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    resolve = socket.getaddrinfo

    def loopback_only(host, *args, **kwargs):
        if host != "127.0.0.1":
            pytest.fail(f"A request was about to leave for {host}.")
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()
