"""Certificates are checked wherever TLS is used."""

from contextlib import ExitStack, contextmanager
from socketserver import StreamRequestHandler

import pytest

from engine.base.errors import BadInput
from engine.media.live import tls
from tests.support import streams
from tests.support.streams import playlist, received, rtsp_camera, ticks, website

ROUTES = [
    "https",
    "http redirect",
    "https redirect",
    "playlist",
    "rendition",
    "segments",
    "redirected segments",
    "rtsps",
    "rtsp redirect",
    "rtsps redirect",
]


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    made = {each: streams.self_signed(folder / f"{each}.pem") for each in ("good", "unknown")}
    made["misnamed"] = streams.self_signed(folder / "misnamed.pem", "DNS:other.example")
    (folder / "ca.pem").write_text(made["good"].read_text() + made["misnamed"].read_text())
    return made | {"ca": folder / "ca.pem"}


@pytest.fixture(autouse=True)
def _trusting(certificates, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates["ca"]))


@pytest.fixture(scope="module")
def route(certificates, tmp_path_factory):
    """Yields a URL that leads to a server with the named certificate, and what that is asked."""
    files = streams.hls_files(tmp_path_factory.mktemp("hls"))
    names = [f"index{each}.ts" for each in range(4)]
    files["a.ts"] = b"".join(map(files.get, names))

    @contextmanager
    def make(name, certificate):
        with ExitStack() as stack:
            start, last = stack.enter_context, certificates[certificate]
            first = None if name in ("http redirect", "rtsp redirect") else certificates["good"]
            if name.startswith("rtsp"):
                url = start(rtsp_camera(files["a.ts"], last)) + "/door"
                if "redirect" in name:
                    url = start(rtsp_camera(b"", first, redirect=url)) + "/door"
                yield url, []
                return
            site = start(website(files, last))
            master = f"#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1\n{site.url}/index.m3u8\n"
            leads = {
                "rendition": master.encode(),
                "segments": playlist(f"{site.url}/{each}" for each in names),
                "redirected segments": playlist(names),
            }
            front = {each: f"{site.url}/{each}" for each in files}
            front_url = start(website(front | {"to.m3u8": leads.get(name)}, first)).url
            direct = {"https": f"{site.url}/a.ts", "playlist": f"{site.url}/index.m3u8"}
            url = f"{front_url}/{'to.m3u8' if name in leads else 'a.ts'}"
            yield direct.get(name, url), site.asked

    return make


@pytest.mark.parametrize("certificate", ["unknown", "misnamed"])
@pytest.mark.parametrize("name", ROUTES)
def test_a_bad_certificate_is_refused(route, name, certificate):
    with route(name, certificate) as (url, asked), pytest.raises(BadInput) as caught:
        received(url)
    assert not asked and "cannot open it" in str(caught.value)
    if name not in ("rtsp redirect", "rtsps redirect"):  # only FFmpeg knows where these lead
        assert "certificate is not trusted" in str(caught.value)


@pytest.mark.parametrize("name", ROUTES)
def test_a_good_certificate_passes_and_any_does_unchecked(route, name):
    with route(name, "good") as (url, _):
        assert received(url)[:30] == ticks(0, 6)
    with route(name, "unknown") as (url, _):
        assert received(url, verify=False)[:30] == ticks(0, 6)


@pytest.mark.parametrize(
    ("certificate", "verify", "trusted"),
    [
        ("good", True, True),
        ("unknown", True, False),
        ("misnamed", True, False),
        ("unknown", False, True),
    ],
)
def test_rtmps_speaks_only_to_a_trusted_server(certificates, certificate, verify, trusted):
    heard = []

    class Handler(StreamRequestHandler):
        def handle(self):
            heard.extend(self.rfile.read(1))

    with (
        streams.listening(Handler, "rtmp", certificates[certificate]) as url,
        pytest.raises(BadInput) as caught,
    ):
        received(f"{url}/live/key", verify=verify)
    assert heard == [3] * trusted  # RTMP's version
    assert ("certificate is not trusted" in str(caught.value)) != trusted


@pytest.mark.parametrize("name", ["https", "segments"])
def test_the_system_s_bundle_serves_where_python_has_none(route, certificates, monkeypatch, name):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates["ca"].with_name("none")))
    monkeypatch.setattr(tls, "_CA_BUNDLES", [str(certificates["ca"])])
    with route(name, "good") as (url, _):
        assert received(url) == ticks(0, 8)


def test_an_rtmps_login_is_never_sent_unchecked(certificates):
    with streams.listening(StreamRequestHandler, "rtmp", certificates["good"]) as url:
        url = url.replace("//", "//me:Tulip@")
        with pytest.raises(BadInput, match="during a login"):
            received(url)
        with pytest.raises(BadInput, match="cannot open it") as caught:
            received(url, verify=False)
    assert "during a login" not in str(caught.value)
