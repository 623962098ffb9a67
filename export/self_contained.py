"""`--self-contained`: adds the graphs that Python derives on first use and a C++ host cannot."""

import logging
import shutil
from collections.abc import Sequence

from engine.base import records
from engine.base.errors import Unavailable
from engine.graphs import text
from engine.graphs.files import GraphFiles
from engine.model.folder import TEXT
from engine.model.manifest import RESEARCH_ONLY

_log = logging.getLogger("eventcap")


def add_text_files(graphs: GraphFiles, with_lexicon: bool = True) -> bool:
    """Adds the text tower's tokenizer and settings. False if the model has no text tower."""
    if not graphs.model.reads_text:
        return False
    try:
        tokenizer = text.tokenizer_file(graphs.model, graphs.backbone)
    except Unavailable as error:
        _log.warning("leaving out the text tower: %s", str(error))
        return False
    (folder := graphs.model.path / TEXT).mkdir()
    shutil.copyfile(tokenizer, folder / text.TOKENIZER)
    settings = records.dumps(text.text_settings(graphs.model), text.FORMAT)
    (folder / text.SETTINGS).write_text(settings)
    if with_lexicon and (lexicon := text.lexicon_file(graphs.model)):
        shutil.copyfile(lexicon, folder / text.LEXICON)
        (folder / "TERMS.txt").write_text(f"{text.LEXICON}: {RESEARCH_ONLY}\n")
        if graphs.model.manifest.terms != RESEARCH_ONLY:
            _log.info("the search's lexicon is for research only; --no-lexicon leaves it out")
    return True


def add_derived_graphs(graphs: GraphFiles, names: Sequence[str]) -> None:
    model, folder = graphs.model, graphs.model.path / graphs.precision
    for name in names:
        source = graphs(name)
        if source.parent != model.path:
            folder.mkdir(exist_ok=True)
            for file in source.parent.glob(f"{name}.*"):  # the graph and its weights
                shutil.copyfile(file, folder / file.name)
