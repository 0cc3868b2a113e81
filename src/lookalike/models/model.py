"""A click model: an embedding table and a network, with how they are stored."""

import copy
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from lookalike.compute.devices import CPU, has_fast_bfloat16, nearest_device, pick_device, seeded
from lookalike.compute.threads import in_threads
from lookalike.config.prior import PriorSettings
from lookalike.core.arrays import Array, chunks
from lookalike.core.batches import Batch, Rows
from lookalike.core.files import read_versioned, write_versioned
from lookalike.models.embedding import Embedding
from lookalike.models.layers.base import Embedded, Network, Shape
from lookalike.models.outcome_heads import SingleOutcome
from lookalike.models.recent_items import RecentItems, item_vectors
from lookalike.models.registry import build_network

SCORING_ROWS = 4096
"""Rows that are scored at once: enough to hide Python's overhead, and few enough for the processor's cache."""
INITIAL_SPREAD = 0.02
"""The standard deviation of new embeddings. It is small, so that an untrained model predicts the log's click rate."""


@dataclass(frozen=True)
class Model:
    """Embeds rows, and turns them into logits.

    `offset` is added to every logit, so that training starts at the log's click rate. `precisions` [fields, 2] are the
    L2 penalties on each field's vectors and on its first-order weights. Only a network that attends to users'
    recent items has `recent_items`.
    """

    settings: PriorSettings
    shape: Shape
    embedding: Embedding
    network: Network
    offset: float
    precisions: Array
    recent_items: RecentItems | None = field(default=None, kw_only=True)

    @staticmethod
    def create(settings: PriorSettings, shape: Shape, keys: Array, counts: Array, offset: float) -> Model:
        """Returns an untrained model with a table row for each of `keys`. Its weights are the same on any device."""
        with seeded(settings.seed):
            network = build_network(shape, settings)
            table = torch.randn(len(keys), shape.dim + 1) * INITIAL_SPREAD
        table[:, -1] = 0
        precisions = np.tile([settings.l2, settings.first_order_l2], (shape.fields, 1)).astype(float)
        model = Model(settings, shape, Embedding(keys, counts, table), network.eval(), offset, precisions)
        return model.to(pick_device(settings.device))

    @property
    def device(self) -> torch.device:
        return self.embedding.table.device

    def to(self, device: torch.device) -> Model:
        """Returns the model on that device, and leaves this one where it is."""
        if device == self.device:
            return self
        embedding = Embedding(self.embedding.keys, self.embedding.counts, self.embedding.table.to(device))
        return replace(self, embedding=embedding, network=copy.deepcopy(self.network).to(device))

    def __reduce__(self) -> tuple[Any, ...]:
        """Travels to another process through the CPU, since that process may have another GPU, or none."""
        return _arrive, (type(self), vars(self.to(CPU)))

    @property
    def tensors(self) -> list[Tensor]:
        """Everything that training changes."""
        return [self.embedding.table, *self.network.state_dict().values()]

    def copy(self, keys: Array | None = None, counts: Array | None = None) -> Model:
        """Returns a model that scores the same and can be trained apart, with table rows for `keys` if given."""
        own = self.embedding
        embedding = own.with_rows_for(own.keys if keys is None else keys, own.counts if counts is None else counts)
        return replace(
            self, embedding=embedding, network=copy.deepcopy(self.network), precisions=self.precisions.copy()
        )

    def head(self, number: int, offset: float = 0.0) -> Model:
        """Returns the model of one further outcome. It shares this one's weights, and `offset` sets its level."""
        network = SingleOutcome(self.network, number, self.shape, self.settings).eval()
        return replace(self, network=network, offset=offset, recent_items=None)

    def precision(self) -> torch.autocast:
        """Returns a context that computes in bfloat16, if the settings and the device allow. Predictions do not."""
        mixed = self.settings.mixed_precision and has_fast_bfloat16(self.device)
        return torch.autocast(self.device.type, torch.bfloat16, mixed, cache_enabled=False)

    def embed(self, batch: Batch, first_field: int = 0, cutoffs: Array | float = np.inf) -> Embedded:
        """Looks up a batch whose columns are the fields from number `first_field` on.

        The users' recent items, if the network has a use for them, are those before the times `cutoffs`.
        """
        embedded = self.embedding.pool(self.embedding.locate(batch, first_field))
        if self.recent_items and self.shape.user_id_field is not None and first_field == 0:
            rows = self.locate_recent(batch[self.shape.user_id_field].codes, cutoffs)
            embedded.recent = item_vectors(self.embedding.table, rows)
        return embedded

    def cutoffs(self, rows: Rows, index: Array) -> Array | float:
        """Returns the rows' `cutoffs`, for `embed`."""
        return self.recent_items.cutoffs(rows, index) if self.recent_items else np.inf

    def locate_recent(self, users: Array, cutoffs: Array | float) -> Tensor:
        """Returns the table rows of the users' recent items."""
        assert self.recent_items
        return self.recent_items.locate(self.embedding, self.shape, users, cutoffs, self.network.RECENT_ITEMS)

    def sides(self, whole: Embedded) -> list[Embedded]:
        """Splits embedded rows into the user's fields and the ad's."""
        return whole.split(self.shape.user_fields, self.shape.ad_fields)

    def forward(self, user: Embedded, ad: Embedded) -> Tensor:
        """Returns a logit for each row."""
        logit: Tensor = self.network(user, ad).float() + self.offset
        return logit

    @torch.inference_mode()
    def logits(self, rows: Rows, index: Array) -> Array:
        """Returns the logits of the rows in `index`, before any calibration."""

        def of_part(part: Array) -> Tensor:
            return self.forward(*self.sides(self.embed(rows.batch(part), cutoffs=self.cutoffs(rows, part))))

        parts = in_threads(of_part, chunks(index, SCORING_ROWS))
        return torch.cat(parts).cpu().numpy().astype(np.float64) if parts else np.zeros(0)

    def effects(self, rows: Rows, index: Array, against_unknown: bool = False) -> tuple[Array, Array]:
        """Returns the logits, and what each field's vector and first-order weight add to them: [fields, 2, rows].

        An effect is the gradient times the embedding's distance from zero or, `against_unknown`, from the field's
        unknown row.
        """
        unknown = self.embedding.table[torch.from_numpy(self.embedding.starts[:-1])] * against_unknown

        def of_part(part: Array) -> tuple[Array, Array]:
            whole = self.embed(rows.batch(part), cutoffs=self.cutoffs(rows, part))
            vector_distances = whole.vectors - unknown[:, :-1]
            weight_distances = whole.weights - unknown[:, -1]
            inputs = whole.vectors.requires_grad_(), whole.weights.requires_grad_()
            logit = self.forward(*self.sides(whole))
            of_vectors, of_weights = torch.autograd.grad(logit.sum(), inputs, materialize_grads=True)
            effect = torch.stack([(of_vectors * vector_distances).sum(2).t(), (of_weights * weight_distances).t()], 1)
            return logit.detach().cpu().numpy(), effect.cpu().numpy()

        logits, effects = zip(*in_threads(of_part, chunks(index, SCORING_ROWS)), strict=True)
        return np.concatenate(logits).astype(np.float64), np.concatenate(effects, 2)

    def save(self, folder: Path) -> None:
        """Writes model.json and weights.safetensors."""
        about = {"settings": asdict(self.settings), "shape": asdict(self.shape), "offset": self.offset}
        write_versioned(folder / "model.json", about | {"precisions": self.precisions.tolist()})
        tensors = {f"network.{name}": tensor for name, tensor in self.network.state_dict().items()}
        tensors |= {"keys": torch.tensor(self.embedding.keys), "counts": torch.tensor(self.embedding.counts)}
        if self.recent_items:
            tensors |= {f"recent.{name}": tensor for name, tensor in self.recent_items.tensors().items()}
        save_file(tensors | {"table": self.embedding.table}, folder / "weights.safetensors")

    @staticmethod
    def load(folder: Path, device: str | None = None) -> Model:
        """Reads a model onto the given device, or else onto the one that it was made for if this machine has that."""
        about = read_versioned(folder / "model.json")
        settings = PriorSettings.from_json(about["settings"])
        shape = Shape(**about["shape"])
        tensors = load_file(folder / "weights.safetensors")
        embedding = Embedding(tensors.pop("keys").numpy(), tensors.pop("counts").numpy(), tensors.pop("table"))
        # Building a network draws initial weights, which must not advance the caller's generator.
        with seeded(settings.seed):
            network = build_network(shape, settings)
        network.load_state_dict(_named(tensors, "network."))
        model = Model(settings, shape, embedding, network.eval(), about["offset"], np.array(about["precisions"]))
        if recent := _named(tensors, "recent."):
            model = replace(model, recent_items=RecentItems.from_tensors(recent))
        return model.to(pick_device(device) if device else nearest_device(settings.device))


def _named(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """Returns the tensors whose names have the prefix, under the rest of their names."""
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def _arrive(kind: type[Model], attributes: dict[str, Any]) -> Model:
    """Rebuilds a model that another process sent, on this process's device."""
    model = kind(**attributes)
    return model.to(nearest_device(model.settings.device))
