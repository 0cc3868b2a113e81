"""Turns texts into vectors with a pretrained sentence model."""

from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from lookalike.core.arrays import Array
from lookalike.core.errors import InputError

_model_lock = Lock()
"""Columns are encoded in threads, and a tokenizer serves one at a time."""


@dataclass(frozen=True)
class SentenceModel:
    """`name` is a model on Hugging Face, or a folder that holds one. It is downloaded only with `download`."""

    name: str
    download: bool = False

    def located(self) -> SentenceModel:
        """Returns the model with a folder's full path, so that it is found from any working directory."""
        folder = Path(self.name).expanduser()
        return SentenceModel(str(folder.resolve()), self.download) if folder.is_dir() else self

    def embed(self, texts: list[str]) -> Array:
        """Returns a vector of length one for each text."""
        with _model_lock:
            return np.asarray(_loaded(self).encode(texts, normalize_embeddings=True, show_progress_bar=False))


@lru_cache(maxsize=1)
def _loaded(model: SentenceModel) -> Any:
    if not find_spec("sentence_transformers"):
        raise InputError("A field of the kind text needs a sentence model. Install Lookalike with its extra `text`.")
    from sentence_transformers import SentenceTransformer

    try:
        return SentenceTransformer(model.name, device="cpu", local_files_only=not model.download)
    except OSError, ValueError:
        advice = "Check the name." if model.download else "Set encode.text_download to true, or name a folder."
        raise InputError(f"encode.text_model is {model.name!r}, which could not be loaded. {advice}") from None
