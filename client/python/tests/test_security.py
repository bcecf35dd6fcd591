"""Tokens and TLS."""

import pickle

import pytest
import trustme

import raycastd
from support import DOWN, SQUARE, Daemon, python

TOKEN = "a-token-that-is-long-enough"
UNPICKLE = """
    import pickle, sys, raycastd
    try:
        print(pickle.loads(bytes.fromhex(sys.argv[1])).count([0.5, 0.2, 1], [0, 0, -1]))
    except raycastd.DeniedError:
        print("denied")
"""


def elsewhere(mesh):
    pickled = pickle.dumps(mesh)
    assert TOKEN.encode() not in pickled and b"PRIVATE KEY" not in pickled
    with python(UNPICKLE, pickled.hex()) as child:
        return child.communicate()[0].strip()


def test_a_token_is_needed_and_never_pickled(tmp_path, monkeypatch):
    path = tmp_path / "token"
    path.write_text(TOKEN + "\n")
    with Daemon("--token-file", path) as daemon:
        for token in (None, "another"):
            with pytest.raises(raycastd.DeniedError):
                raycastd.connect(daemon.address, token=token)
        with raycastd.connect(daemon.address, token_file=path) as client:
            assert elsewhere(client.mesh(*SQUARE)) == "1"
        with raycastd.connect(daemon.address, token=TOKEN) as client:
            mesh = client.mesh(*SQUARE)
            assert TOKEN not in repr([client, vars(client), mesh])
            assert elsewhere(mesh) == "denied"
            monkeypatch.setenv("RAYCASTD_TOKEN_FILE", str(path))
            assert elsewhere(mesh) == "1"


def test_mutual_tls(tmp_path):
    authority = trustme.CA()
    ca = tmp_path / "ca.pem"
    authority.cert_pem.write_to_path(ca)

    def issue(name):
        leaf = authority.issue_cert(name)
        leaf.cert_chain_pems[0].write_to_path(tmp_path / f"{name}.pem")
        leaf.private_key_pem.write_to_path(tmp_path / f"{name}.key")
        return tmp_path / f"{name}.pem", tmp_path / f"{name}.key"

    (certificate, key), (client_cert, client_key) = issue("daemon.test"), issue("client.test")
    with Daemon("--tls-cert", certificate, "--tls-key", key, "--tls-client-ca", ca) as daemon:
        trust = {"tls_ca": ca, "tls_name": "daemon.test"}
        identity = {"client_cert": client_cert, "client_key": client_key}
        for lacking in (trust, {"tls_ca": ca, **identity}):
            with pytest.raises(raycastd.Error):
                raycastd.connect(daemon.address, **lacking)
        binary = tmp_path / "key.der"
        binary.write_bytes(b"\x82" + TOKEN.encode())
        with pytest.raises(ValueError, match="bad TLS settings") as refusal:
            raycastd.connect(daemon.address, **trust, client_cert=client_cert, client_key=binary)
        assert TOKEN not in repr(refusal.value)
        with raycastd.connect(daemon.address, **trust, **identity) as client:
            mesh = client.mesh(*SQUARE)
            assert mesh.occluded([0.5, 0.2, 1], DOWN)
            assert elsewhere(mesh) == "1"
