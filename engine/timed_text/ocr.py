"""RapidOCR's detector and recognizer, each by itself, so that only new lines are read."""

import threading
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from rapidocr import RapidOCR
from rapidocr.ch_ppocr_rec import TextRecInput
from rapidocr.utils.process_img import get_rotate_crop_image

from engine.base.errors import EventcapError, first_line
from engine.base.forks import leak_on_fork
from engine.timed_text.lines import RAPIDOCR
from engine.timed_text.models import model_folder

_PARTS = {"Det": "*det*.onnx", "Rec": "*rec*.onnx"}


def _model_paths(name: str) -> dict[str, str]:
    """A folder needs only a recognizer, since the usual detector finds any script."""
    folder = model_folder(name, list(_PARTS.values()), "--ocr-model")
    found: dict[str, list[Path]] = {part: list(folder.glob(own)) for part, own in _PARTS.items()}
    if len(found["Rec"]) != 1 or len(found["Det"]) > 1:
        raise EventcapError(
            f"{name}: an OCR model is one of RapidOCR's *rec*.onnx, and at most one *det*.onnx"
        )
    return {f"{part}.model_path": str(own[0]) for part, own in found.items() if own}


class Ocr:
    """Pictures are RGB. Threads may share it, and take turns, since each run uses all `threads`."""

    def __init__(self, name: str, threads: int) -> None:
        self._turn = threading.Lock()
        cv2.setNumThreads(min(threads, cv2.getNumThreads()))
        settings: dict[str, Any] = {
            "Global.log_level": "critical",
            "Det.limit_type": "max",  # the caller scales the picture
            "Det.limit_side_len": 1 << 16,
            "EngineConfig.onnxruntime.intra_op_num_threads": threads,
            "EngineConfig.onnxruntime.enable_cpu_mem_arena": True,
        }
        engine = RapidOCR(params=settings | ({} if name == RAPIDOCR else _model_paths(name)))
        try:
            self._detector = leak_on_fork(engine._load_det_model)
            self._recognizer = leak_on_fork(engine._load_rec_model)
        except Exception as error:  # ONNX Runtime's have no common class
            raise EventcapError(f"{name}: cannot load it for OCR ({first_line(error)})") from error

    def detect(self, picture: np.ndarray) -> np.ndarray:
        """(lines, 4, 2): the corners of each, clockwise from its top left."""
        with self._turn:
            boxes = self._detector(cv2.cvtColor(picture, cv2.COLOR_RGB2BGR)).boxes
        return np.zeros((0, 4, 2), np.float32) if boxes is None else np.asarray(boxes, np.float32)

    def read(self, picture: np.ndarray, corners: np.ndarray) -> tuple[str, float]:
        """One line's text, and its confidence."""
        line = get_rotate_crop_image(picture, corners.astype(np.float32))
        with self._turn:
            found = self._recognizer(TextRecInput(img=np.ascontiguousarray(line[..., ::-1])))
        return " ".join(found.txts[0].split()), float(found.scores[0])
