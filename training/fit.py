"""Fit a network to groups of rows. This is the only part of the project that needs torch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from prefect_skillweaver.router.network import Array, Network, Rows, places

Group = tuple[Rows, Array]
"""Some rows, and for each row and output 1 if it is right."""


@dataclass(frozen=True)
class Recipe:
    hidden: int
    epochs: int
    dropout: float
    batch: int = 64
    among: bool = False
    """Whether the rows of a group compete, rather than each being a yes or no of its own."""
    label_dropout: float = 0.3
    common: int = 8
    """In how many groups a label must be to get an embedding. Rarer ones only let rows be learned by heart."""


class _Model(nn.Module):
    def __init__(self, width: int, labels: int, outputs: int, recipe: Recipe) -> None:
        super().__init__()
        self.embeddings = nn.EmbeddingBag(labels, 12, mode="sum")
        nn.init.zeros_(self.embeddings.weight)
        self.first = nn.Linear(width + 12, recipe.hidden)
        self.second = nn.Linear(recipe.hidden, recipe.hidden // 2)
        self.output = nn.Linear(recipe.hidden // 2, outputs)

    def forward(self, numbers: torch.Tensor, bags: torch.Tensor) -> torch.Tensor:
        # The bfloat16 kernels are compiled for each shape, so batches are padded to a few sizes.
        numbers, bags = (nn.functional.pad(part, (0, 0, 0, -len(part) % 128)) for part in (numbers, bags))
        weight, width = self.first.weight, numbers.shape[1]
        with torch.autocast("cpu", torch.bfloat16):
            first = nn.functional.linear(numbers, weight[:, :width], self.first.bias) + bags @ weight[:, width:].T
            hidden = self.second(first.relu()).relu()
        return self.output(hidden.float())


def _loss(scores: torch.Tensor, right: torch.Tensor, group_of: torch.Tensor | None) -> torch.Tensor:
    scores = scores[: len(right)]
    if group_of is None:
        return nn.functional.binary_cross_entropy_with_logits(scores, right) * right.shape[1]
    odds, totals = scores[:, 0].clamp(-30, 30).exp(), torch.zeros(int(group_of[-1]) + 1)
    everyone, rightful = (totals.index_add(0, group_of, part) for part in (odds, odds * right[:, 0]))
    return (everyone.log() - rightful.log()).mean()


class Table:
    """Groups laid end to end, from which networks are fitted on different subsets."""

    def __init__(self, groups: Sequence[Group]) -> None:
        sample = np.concatenate([rows.numbers for rows, _ in groups[:: len(groups) // 2000 + 1]], dtype=np.float32)
        self._mean, self._spread = sample.mean(axis=0), np.maximum(sample.std(axis=0), 0.1)
        self._numbers = torch.empty((sum(len(right) for _, right in groups), len(self._mean)), dtype=torch.bfloat16)
        filled = 0
        for start in range(0, len(groups), 256):
            part = torch.from_numpy(np.concatenate([rows.numbers for rows, _ in groups[start : start + 256]])).float()
            self._numbers[filled : filled + len(part)] = (part - torch.tensor(self._mean)) / torch.tensor(self._spread)
            filled += len(part)
        self._right = torch.from_numpy(np.concatenate([right.reshape(len(right), -1) for _, right in groups])).float()
        self._labels = [rows.labels for rows, _ in groups]
        self._distinct = [np.unique(labels) for labels in self._labels]
        self._counts = np.concatenate([rows.counts for rows, _ in groups])
        self._sizes = np.array([len(right) for _, right in groups])
        self._starts = np.cumsum(self._sizes) - self._sizes

    def fit(self, chosen: Sequence[int], recipe: Recipe) -> Network:
        torch.manual_seed(0)
        torch.set_flush_denormal(True)
        random = np.random.default_rng(0)
        distinct, counts = np.unique(np.concatenate([self._distinct[at] for at in set(chosen)]), return_counts=True)
        vocabulary = distinct[(counts >= recipe.common) | (distinct == 0)]
        labels = {at: places(vocabulary, self._labels[at]) for at in set(chosen)}
        model = _Model(self._numbers.shape[1], len(vocabulary), self._right.shape[1], recipe)
        steps = len(chosen) // recipe.batch + 1
        batches = [part for _ in range(recipe.epochs) for part in np.array_split(random.permutation(chosen), steps)]
        dense = [part for name, part in model.named_parameters() if "embeddings" not in name]
        # With a large epsilon, a label moves by how often it is seen, not by as much on each sight.
        parts = [{"params": dense}, {"params": model.embeddings.parameters(), "eps": 1e-2}]
        optimiser = torch.optim.AdamW(parts, weight_decay=0.08, fused=True)
        for step, batch in enumerate(batches):
            for part, rate in zip(optimiser.param_groups, (4e-3, 2e-2), strict=True):
                part["lr"] = rate * min((step + 1) / 30, 1 - step / len(batches))
            optimiser.zero_grad()
            self._learn(model, batch, np.concatenate([labels[at] for at in batch]), recipe)
            optimiser.step()
        return self._export(model, vocabulary)

    def _learn(self, model: _Model, batch: np.ndarray, known: np.ndarray, recipe: Recipe) -> None:
        """Put the gradient of one batch on the model."""
        sizes = self._sizes[batch]
        group = np.repeat(np.arange(len(batch)), sizes)
        lines = np.arange(len(group)) + np.repeat(self._starts[batch] - np.cumsum(sizes) + sizes, sizes)
        counts, group_of, line_of = self._counts[lines], torch.from_numpy(group), torch.from_numpy(lines)
        labels = torch.from_numpy(known)
        with torch.no_grad():
            bags = model.embeddings(labels, torch.from_numpy(np.cumsum(counts) - counts)).requires_grad_()
        # The rows of a group lose the same features, or the loss of one would itself tell them apart. A group that
        # loses its labels is like one about tools that training never saw.
        kept = (torch.rand(len(batch), self._numbers.shape[1]) > recipe.dropout) / (1 - recipe.dropout)
        labelled = (torch.rand(len(batch), 1) > recipe.label_dropout)[group_of]
        numbers = self._numbers.index_select(0, line_of) * kept.bfloat16().index_select(0, group_of)
        _loss(model(numbers, bags * labelled), self._right[line_of], group_of if recipe.among else None).backward()
        # Several times quicker than the embedding's own backward pass, which sorts the labels.
        assert bags.grad is not None
        slopes = bags.grad.index_select(0, torch.from_numpy(np.repeat(np.arange(len(lines)), counts)))
        model.embeddings.weight.grad = torch.zeros_like(model.embeddings.weight).index_add_(0, labels, slopes)
        model.embeddings.weight.grad[0] = 0

    def _export(self, model: _Model, vocabulary: np.ndarray) -> Network:
        """The network, with the scaling of its numbers folded into the first layer."""
        embeddings, first, bias, *rest = (part.detach().numpy().copy() for part in model.parameters())
        first[:, : len(self._mean)] /= self._spread
        bias -= first[:, : len(self._mean)] @ self._mean
        return Network(vocabulary, embeddings, first.T.copy(), bias, *(part.T.copy() for part in rest))
