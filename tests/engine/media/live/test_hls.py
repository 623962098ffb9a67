"""HLS playlists of the kinds that servers give."""

import time

import pytest

from engine.base.errors import BadInput
from engine.media.live import sources
from tests.support.streams import hls_files, playlist, received, ticks, website, with_sound


@pytest.fixture
def segments(tmp_path):
    files = hls_files(tmp_path)
    return [files[f"index{each}.ts"] for each in range(4)]


@pytest.mark.parametrize("name", ["n{}", "s{}.ts", "{}.jpg", "get.php?n={}", "é {}.bin"])
@pytest.mark.parametrize("index", ["a.m3u8", "live"])
def test_segments_and_playlists_may_have_any_name(segments, name, index):
    names = [name.format(each) for each in range(4)]
    files = {a.replace("é ", "%C3%A9%20"): b for a, b in zip(names, segments, strict=True)}
    with website(files | {index: playlist(names)}) as site:
        assert received(f"{site.url}/{index}") == ticks(0, 8)


@pytest.mark.parametrize("prefix", ["", "file:", "file://", "crypto+file:", "concat:", "subfile:"])
def test_a_playlist_cannot_read_a_local_file(segments, tmp_path, prefix):
    (tmp_path / "private").write_bytes(b"".join(segments))
    local = f"{prefix}{tmp_path}/private"
    master = f"#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1\n{prefix}{tmp_path}/index.m3u8\n"
    files = {
        "segment.m3u8": playlist([local]),
        "map.m3u8": playlist(["empty"], tags=f'#EXT-X-MAP:URI="{local}"\n'),
        "master.m3u8": master.encode(),
        "redirect.m3u8": playlist(["away"]),
        "nested.m3u8": playlist(["list"]),
    }
    parts = {"away": f"file://{tmp_path}/private", "empty": b""}
    parts["list"] = f"ffconcat version 1.0\nfile {local}\n".encode()
    with website(files | parts) as site:
        for name in files:
            with pytest.raises(BadInput, match="cannot open it"):
                received(f"{site.url}/{name}")


@pytest.mark.parametrize(("heights", "chosen"), [([96, 384, 768], 384), ([192, 96], 192)])
def test_only_one_rendition_is_downloaded(tmp_path, heights, chosen):
    files, master = {}, '#EXTM3U\r\n#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="a",NAME="a",URI="a.m3u8"\r\n'
    master += "#EXT-X-STREAM-INF:BANDWIDTH=9999\r\na.m3u8\r\n"
    for height in heights:
        own = hls_files(tmp_path / str(height), 4, (height, height * 5 // 3))
        files |= {f"moved/{height}/{name}": data for name, data in own.items()}
        master += f"#EXT-X-STREAM-INF:BANDWIDTH={height},RESOLUTION={height * 5 // 3}x{height}\r\n"
        master += f"{height}/index.m3u8\r\n"
    with website(files | {"moved/all.m3u8": master.encode(), "go": "/moved/all.m3u8"}) as site:
        assert received(f"{site.url}/go") == ticks(0, 4)
    asked = [each for each in site.asked if each not in ("go", "moved/all.m3u8")]
    assert asked == [f"moved/{chosen}/index{each}" for each in (".m3u8", "0.ts", "1.ts")]


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("kind", ["mpegts", "fmp4"])
def test_byte_ranges_of_one_file(tmp_path, kind, ranges):
    files = hls_files(tmp_path, hls_segment_type=kind, hls_flags="single_file")
    with website(files, ranges=ranges) as site:
        assert received(f"{site.url}/index.m3u8") == ticks(0, 8)


def test_encrypted_segments(tmp_path):
    (tmp_path / "key").write_bytes(bytes(range(16)))
    (tmp_path / "info").write_text(f"key\n{tmp_path}/key\n")
    files = hls_files(tmp_path, hls_key_info_file=str(tmp_path / "info"))
    assert b"AES-128" in files["index.m3u8"]
    with website(files) as site:
        assert received(f"{site.url}/index.m3u8") == ticks(0, 8)


def test_a_missing_segment_is_passed_over_with_a_note(tmp_path, caplog):
    with website(hls_files(tmp_path) | {"index2.ts": None}) as site:
        assert received(f"{site.url}/index.m3u8") == ticks(0, 4) + ticks(6, 8)
    assert "a part of it is missing (Server returned 404 Not Found)" in caplog.text


def test_the_wait_for_a_long_segment_is_no_drop(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(sources, "PATIENCE", 1.5)
    files, due = hls_files(tmp_path, 12, segment=3), []

    def growing():
        due.append(time.monotonic() + 2.5)
        late = time.monotonic() > due[0]
        return playlist([f"index{each}.ts" for each in range(3 + late)], 3, ended=late)

    with website(files | {"index.m3u8": growing}) as site:
        assert received(f"{site.url}/index.m3u8") == ticks(0, 12)
    assert not caplog.text


def test_fragments_whose_sound_follows_their_picture_keep_their_times(tmp_path):
    with_sound(tmp_path / "a.m3u8", 36, range(36), hls_time="12", hls_segment_type="fmp4")
    with website({each.name: each.read_bytes() for each in tmp_path.iterdir()}) as site:
        assert received(f"{site.url}/a.m3u8") == pytest.approx(ticks(0, 36), abs=0.1)


def test_dash_is_refused_by_name():
    mpd = b'<?xml version="1.0"?><MPD profiles="urn:mpeg:dash:profile:isoff-live:2011"></MPD>'
    with website({"a.mpd": mpd}) as site, pytest.raises(BadInput, match="DASH is not supported"):
        received(f"{site.url}/a.mpd")
