"""The two ways in which a model turns z-scores into a probability."""

import math
from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

Probability = Annotated[float, Field(ge=0, le=1)]
FeatureName = Annotated[str, Field(min_length=1, max_length=200)]


class Part(BaseModel):
    """A part of a model file. A misspelt key is an error, and so is a number that is not finite."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)


class Logistic(Part):
    """logit p = intercept + the sum of each coefficient times its feature's z-score."""

    kind: Literal["logistic"] = "logistic"
    intercept: float
    coefficients: dict[FeatureName, float]

    @property
    def features(self) -> tuple[str, ...]:
        """The names that it needs."""
        return tuple(self.coefficients)

    def probability(self, z_scores: Mapping[str, float]) -> float:
        """Return the probability of the outcome.

        >>> round(Logistic(intercept=0, coefficients={"a": math.log(3)}).probability({"a": 1}), 9)
        0.75
        """
        terms = (weight * z_scores[name] for name, weight in self.coefficients.items())
        return (1 + math.tanh((self.intercept + sum(terms)) / 2)) / 2  # tanh cannot overflow


class Leaf(Part):
    """An end of a tree."""

    probability: Probability


class Split(Part):
    """A fork. `left` and `right` are places in the list of nodes; z ≤ threshold goes left."""

    feature: FeatureName
    threshold: float
    left: int
    right: int


class Tree(Part):
    """A decision tree, whose root is the first node."""

    kind: Literal["tree"] = "tree"
    nodes: Annotated[tuple[Split | Leaf, ...], Field(min_length=1)]

    @model_validator(mode="after")
    def _every_path_ends(self) -> Self:
        for place, node in enumerate(self.nodes):
            children = (node.left, node.right) if isinstance(node, Split) else ()
            if not all(place < child < len(self.nodes) for child in children):
                raise ValueError(f"node {place} must lead to later nodes of the list")
        return self

    @property
    def features(self) -> tuple[str, ...]:
        """The names that it needs."""
        return tuple(dict.fromkeys(node.feature for node in self.nodes if isinstance(node, Split)))

    def probability(self, z_scores: Mapping[str, float]) -> float:
        """Return the probability of the outcome."""
        node = self.nodes[0]
        while isinstance(node, Split):
            node = self.nodes[node.left if z_scores[node.feature] <= node.threshold else node.right]
        return node.probability
