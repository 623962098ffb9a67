"""The output formats."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from engine.base.errors import EventcapError
from engine.base.events import Event
from engine.base.options import SearchOptions
from engine.extraction.files import SET_SUFFIXES, SUFFIXES
from engine.media.suffixes import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from engine.output import listings, subtitles
from engine.output.results import Results, by_item


@dataclass(frozen=True)
class Format:
    name: str
    suffix: str
    # Writes one video's events piece by piece. None for a format that is a whole document.
    pieces: Callable[[str, Iterable[Event]], Iterator[str]] | None = None
    for_player: bool = False  # a file holds one video, with its events in the order of time
    chapters: bool = False  # events must not overlap
    explained: bool = False  # it shows what the localizer makes of each event
    timeline: bool = False  # for an editing program: it refers to the videos' files

    def adjusted(self, options: SearchOptions) -> SearchOptions:
        return replace(options, no_overlaps=options.no_overlaps or self.chapters)

    def streams(self, options: SearchOptions) -> bool:
        """Whether events can be written in the order that the search finds them."""
        # A player needs them sorted by time. But a long event is found after the short ones
        # inside it, and the paper's search gives the most confident first.
        return options.in_order or not self.for_player


FORMATS = {
    each.name: each
    for each in (
        Format("text", ".txt", listings.text_lines),
        Format("json", ".json"),
        Format("jsonl", ".jsonl", listings.json_lines),
        Format("csv", ".csv"),
        Format("srt", ".srt", subtitles.srt_cues, for_player=True),
        Format("vtt", ".vtt", subtitles.vtt_cues, for_player=True),
        Format("chapters", ".chapters.txt", subtitles.chapter_lines, True, chapters=True),
        Format("ffmetadata", ".ffmeta", subtitles.ffmetadata_chapters, True, chapters=True),
        Format("html", ".html", explained=True),
        Format("otio", ".otio", timeline=True),
        Format("edl", ".edl", timeline=True),
        Format("xml", ".xml", timeline=True),
    )
}
_BY_SUFFIX = {each.suffix: each for each in FORMATS.values()} | {
    ".htm": FORMATS["html"],
    ".ndjson": FORMATS["jsonl"],
    **dict.fromkeys((".log", ".out", ".text"), FORMATS["text"]),
}
_NOT_TEXT = {*VIDEO_SUFFIXES, *IMAGE_SUFFIXES, *SUFFIXES, *SET_SUFFIXES}.union(
    ".7z .aac .arrow .avro .bz2 .db .doc .docx .epub .feather .flac .gz .h5 .m4a .mat .mp3 "  # noqa: SIM905
    ".numbers .odp .ods .odt .ogg .orc .parquet .pdf .pickle .pkl .ppt .pptx .pt .rar .sqlite "
    ".sqlite3 .tar .tgz .wav .xls .xlsb .xlsm .xlsx .xz .zip .zst".split()
)


def format_of(path: Path | None) -> Format:
    name = path.name.lower() if path else ""
    fitting = [suffix for suffix in _BY_SUFFIX if name.endswith(suffix)]
    return _BY_SUFFIX[max(fitting, key=len, default=".txt")]


def require_own_suffix(path: Path, format_given: bool) -> None:
    """Without --format, only ours or none. With it, any but that of a binary format."""
    suffix = path.suffix.lower()
    if suffix in _NOT_TEXT or not (format_given or suffix in ("", *_BY_SUFFIX)):
        ours = ", ".join(each.suffix for each in FORMATS.values())
        hint = "; --format writes one of them under this name" * (suffix not in _NOT_TEXT)
        raise EventcapError(f"{path}: --output cannot write {suffix} files, only {ours}{hint}")


@dataclass(frozen=True)
class Style:
    format: Format
    headings: bool = False  # text names each video
    embed: bool = True  # a page carries its videos
    queries: tuple[str, ...] = ()  # what was searched for, if the events are hits


def render(results: Results, style: Style, folder: Path | None = None) -> str:
    """`folder` is where the file will be, for a page's links to its videos."""
    chosen, paths = style.format, bool(style.queries)
    if chosen.name == "html":
        from engine.output.page import as_page

        return as_page(results, folder, style.embed, style.queries)
    if chosen.timeline:
        from engine.output.timeline_files import as_timeline

        return as_timeline(results, chosen.name, style.queries)
    if chosen.pieces is None:
        return (listings.as_csv if chosen.name == "csv" else listings.as_json)(results, paths)
    pieces: list[str] = []
    for item, result in by_item(results) if chosen.for_player else results:
        events = list(result.events)
        if chosen.for_player:
            events.sort(key=lambda event: (event.start, event.end))
            if not chosen.chapters:
                events = subtitles.one_at_a_time(events)
        if style.headings and chosen.name == "text" and (events or not paths):
            pieces.append(listings.heading(item, paths))
        if chosen.name == "chapters":
            pieces += subtitles.chapter_lines(item.key, events, result.duration or 0)
        elif chosen.name == "jsonl":
            pieces += listings.json_lines(item.key, events, item if paths else None)
        else:
            pieces += chosen.pieces(item.key, events)
    return "".join(pieces)
