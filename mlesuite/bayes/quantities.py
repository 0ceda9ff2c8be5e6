"""What a prior may be placed on: the parameters, and then the derived quantities."""

from collections.abc import Iterator, Mapping

from pytensor.graph import Variable

from mlesuite.inference.symmetric import triangle_places
from mlesuite.likelihood.layout import Layout
from mlesuite.model.likelihood import Likelihood


class Quantities(Mapping[str, Variable]):
    """Tensors by name or by label. A covariance is a whole matrix. It notes which entries are read."""

    def __init__(self, likelihood: Likelihood, tensors: Mapping[str, Variable] | None = None) -> None:
        """By default the `tensors` are those of the likelihood's graph."""
        graph = likelihood.graph
        self.layout = Layout([*likelihood.layout.blocks, *graph.derived_layout.blocks])
        self.labels = [*likelihood.labels, *likelihood.derived_labels]
        self._tensors = graph.values | graph.derived_values if tensors is None else tensors
        self.read: set[int] = set()

    def positions(self, name: str) -> list[int]:
        return self.layout.positions(name, self.labels)

    def entries(self, positions: list[int]) -> Variable:
        """A vector of some entries of one block."""
        name = self.layout.owners[positions[0]].name
        return self._tensors[name].ravel()[[j - self.layout.slices[name].start for j in positions]]

    def __getitem__(self, name: str) -> Variable:
        self.read.update(positions := self.positions(name))
        if name not in self.layout.slices:
            return self.entries(positions)[0]
        block, tensor = self.layout.owners[positions[0]], self._tensors[name]
        return tensor[..., triangle_places(block.shape[-1])[0]] if block.traits.symmetric else tensor

    def __contains__(self, name: object) -> bool:
        return name in self.layout.slices or name in self.labels

    def __iter__(self) -> Iterator[str]:
        return iter(self.layout.slices)

    def __len__(self) -> int:
        return len(self.layout.blocks)
