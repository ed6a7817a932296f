import asyncio
import subprocess
import sys

import pytest

from healer.errors import ServiceError
from healer.kube.credentials import Credentials
from healer.kube.kubeconfig import Login


def route(folder, monkeypatch, host):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", host)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "6443")
    return asyncio.run(Credentials(Login(None, folder)).load())


@pytest.mark.parametrize(("host", "server"), [("127.0.0.1", "https://127.0.0.1:6443"), ("::1", "https://[::1]:6443")])
def test_a_pod_logs_in_with_its_service_account(tmp_path, monkeypatch, host, server):
    (tmp_path / "token").write_text("secret\n")
    found = route(tmp_path, monkeypatch, host)
    assert (found.server, found.authorization) == (server, "Bearer secret")
    assert (found.tls.ca_file, found.tls.verify) == (str(tmp_path / "ca.crt"), True)
    assert "secret" not in repr(found)


def test_a_missing_token_is_named(tmp_path, monkeypatch):
    with pytest.raises(ServiceError, match=r"No such file.*token"):
        route(tmp_path, monkeypatch, "127.0.0.1")


def test_a_pod_does_not_pay_for_the_kubeconfig_library():
    program = "import sys, healer.cli.session; print('kubernetes_asyncio' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
