"""No secret of a stream's URL is shown."""

import traceback

import pytest

from engine.base.errors import EventcapError
from engine.media.live import sources
from tests.support.streams import hls_files, playlist, received, rtsp_camera, ticks, website


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("http://127.0.0.1:81/user=admin&password=Tulip&channel=1", "http://127.0.0.1:81"),
        ("rtsp://127.0.0.1:554/user=admin_password=Tu@lip.sdp", "rtsp://127.0.0.1:554"),
        ("rtmp://localhost/live/Tulip", "rtmp://localhost"),
        ("rtmp://localhost/live playpath=Tulip", "rtmp://localhost"),
        (" RTSP://me:Tu@l[ip@localhost?key=Tulip#Tulip", "rtsp://localhost"),
        ("https://Tulip@[::1]:8/;Tulip", "https://[::1]:8"),
        ("https://cdn.example/i/Tulip@1/master.m3u8", "https://cdn.example"),
        ("udp://@:1234?Tulip", "udp://:1234"),
    ],
)
def test_a_stream_is_named_by_its_host_alone(url, name):
    source = sources.stream(url)  # which connects to nothing yet
    assert source.name == name and "lip" not in repr(source)


@pytest.mark.parametrize("password", ["Tulip{}garden", "4711{}garden", "{}garden", "a@Tulip{}b"])
@pytest.mark.parametrize("mark", "/#?")
def test_a_password_that_ends_the_host_is_refused(password, mark):
    with pytest.raises(EventcapError, match=r"%2F.*%23.*%3F") as caught:
        sources.stream(f"rtsp://localhost:{password.format(mark)}@127.0.0.1:554/door")
    assert not any(each in str(caught.value) for each in ("Tulip", "4711", "garden"))


@pytest.mark.parametrize(
    "url",
    ["rtsp://me:Tulip", "rtsp://[Tulip/", "http://Tulip/x@localhost", "me:Tulip@x", "srt://Tulip"],
)
def test_a_bad_url_is_not_quoted(url):
    with pytest.raises(EventcapError) as caught:
        sources.stream(url)
    assert "Tulip" not in str(caught.value) and "srt" not in str(caught.value)


def test_an_escaped_password_connects(tmp_path):
    files, login = hls_files(tmp_path), "me:Tu/l#i?p@"
    files["a.ts"] = b"".join(files[f"index{each}.ts"] for each in range(4))
    with website(files, login=login) as site, rtsp_camera(files["a.ts"], login=login) as camera:
        for url in (f"{site.url}/a.ts", f"{site.url}/index.m3u8", f"{camera}/door"):
            assert received(url.replace("//", "//me:Tu%2Fl%23i%3Fp%40@"))[:30] == ticks(0, 6)


@pytest.mark.parametrize(
    "path", ["Tulip", "Tulip/junk", "Tulip/a.m3u8", "Tulip/b.m3u8", "Tulip/to"]
)
def test_no_error_or_traceback_holds_a_secret(path, capfd, caplog):
    files = {
        "Tulip/junk": b"Tulip" * 9,
        "Tulip/a.m3u8": playlist(["0.ts", "Tulip 1.ts"]),
        "Tulip/b.m3u8": b"#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1\nhttp://[Tulip/\n",
        "Tulip/to": "/Tulip/gone",
    }
    with website(files) as site, pytest.raises(EventcapError, match="cannot open it") as caught:
        received(f"{site.url}/{path}")
    shown = "".join(traceback.format_exception(caught.value))
    assert "Tulip" not in shown + caplog.text and capfd.readouterr() == ("", "")
