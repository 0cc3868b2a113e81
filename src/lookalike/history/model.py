"""The history model: a history, and the network that predicts clicks from it."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file, save_file
from torch import Tensor

from lookalike.compute.threads import in_threads
from lookalike.core.arrays import Array, chunks, to_logit
from lookalike.core.batches import Events, Rows
from lookalike.core.files import read_versioned, write_versioned
from lookalike.history.network import HistoryNetwork, Ramps
from lookalike.history.online_filter import CHUNK_ROWS, Columns, Scope, Tensors
from lookalike.history.state import History, HistoryDesign


@dataclass(frozen=True)
class HistoryModel:
    """Its logits come as [rows, 2]: the network's, and the logistic regression's."""

    history: History
    network: HistoryNetwork

    def filter_logit(self, features: Array) -> Array:
        return np.asarray(features[:, 0] + to_logit(self.history.design.clicks.base_rate[0]))

    @torch.inference_mode()
    def logits_of(self, features: Array) -> Array:
        return np.asarray(self.network(self.network.enter(features)).numpy() + self.filter_logit(features)[:, None])

    def logits(self, rows: Rows, index: Array) -> Array:
        """Returns the logits of rows that come after all that the history has learned."""

        def of_part(part: Array) -> Array:
            return self.logits_of(self.history.read(partial(rows.column, index=part), len(part)))

        return np.concatenate([np.zeros((0, 2)), *in_threads(of_part, chunks(index, CHUNK_ROWS))])

    @cached_property
    def _sums(self) -> Array:
        """The positions of the pair's features that have no count. Only these can get a part from a user or an ad."""
        layout = self.history.layout
        return np.flatnonzero((np.array(layout.scopes) == "pair") & (np.array(layout.counts) < 0))

    @torch.inference_mode()
    def side(self, columns: Columns, rows: int, scope: Scope) -> Tensor:
        """Returns all that depends on users alone, or on ads alone: their part of the sums, then of the first layer."""
        features = self.history.read(columns, rows, scope)
        return torch.cat([torch.from_numpy(features[:, self._sums]), self.network.enter(features, scope)], 1)

    @torch.inference_mode()
    def paired(self, users: Tensor, ad: Tensor, columns: Columns) -> Array:
        """Returns the logits of many users with one ad, from their `side`s. `columns` has both sides' fields."""
        features = self.history.read(columns, len(users), "pair")
        sums, entered = (users + ad).tensor_split([len(self._sums)], 1)
        features[:, self._sums] += sums.numpy()
        entered = self.network.enter(features, "pair").add_(entered)
        return np.asarray(self.network(entered).numpy() + self.filter_logit(features)[:, None])

    def advanced(self, events: Events, rows: Array, earlier: Array | None, until: float = np.inf) -> HistoryModel:
        """Returns the model after its history has learned `rows`, and the activity before the time `until`.

        `earlier` are the rows that it had learned. Without them, users keep the tastes that they have.
        """
        history = self.history.copy()
        history.learn(events, rows, earlier, until)
        return replace(self, history=history)

    def with_changes(self, changes: Tensors) -> HistoryModel:
        """Returns the model with the `changes` of a history that has moved on from this one."""
        return replace(self, history=History.restored(self.history.design, self.history.base, changes))

    def save(self, folder: Path) -> None:
        write_versioned(folder / "history.json", asdict(self.history.design))
        save_file(self.history.base, folder / "history-base.safetensors")
        save_file(self.history.changes(), folder / "history-changes.safetensors")
        weights = {f"weights.{name}": tensor.numpy() for name, tensor in self.network.state_dict().items()}
        save_file(vars(self.network.ramps) | weights, folder / "history-network.safetensors")

    @staticmethod
    def load(folder: Path) -> HistoryModel | None:
        """Returns None for a folder whose model has no history."""
        if not (folder / "history.json").exists():
            return None
        design = HistoryDesign.from_json(read_versioned(folder / "history.json"))
        base = load_file(folder / "history-base.safetensors")
        history = History.restored(design, base, load_file(folder / "history-changes.safetensors"))
        tensors = load_file(folder / "history-network.safetensors")
        network = HistoryNetwork(Ramps(**{name: array for name, array in tensors.items() if "." not in name}))
        network.load_state_dict({name: torch.from_numpy(tensors[f"weights.{name}"]) for name in network.state_dict()})
        return HistoryModel(history, network)
