"""What a model is trained on: lesions with their features and outcomes, and how to split them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from dicomnode.imaging.grid import Floats

Flags = NDArray[np.bool_]
Places = NDArray[np.intp]


@dataclass(frozen=True, slots=True, eq=False)
class Cases:
    """A row for each lesion. `values` is (rows, features), with NaN where there is no value.

    `patient` numbers the patients, and `cohort` is a place in `cohort_names`.
    """

    names: Sequence[str]
    values: Floats
    outcome: Flags
    patient: Places
    cohort: Places
    cohort_names: Sequence[str]

    def __len__(self) -> int:
        return len(self.outcome)

    def rows(self, chosen: Flags) -> Self:
        """Return some of the lesions."""
        return replace(
            self,
            values=self.values[chosen],
            outcome=self.outcome[chosen],
            patient=self.patient[chosen],
            cohort=self.cohort[chosen],
        )

    def columns(self, chosen: Places) -> Self:
        """Return some of the features."""
        names = [self.names[place] for place in chosen.tolist()]
        return replace(self, names=names, values=self.values[:, chosen])

    def cohorts(self) -> Iterator[tuple[str, Flags]]:
        """Yield the name and the rows of each cohort that has any."""
        for place in np.unique(self.cohort):
            yield self.cohort_names[place], self.cohort == place

    def folds(self, count: int, chance: np.random.Generator) -> Places:
        """Return each row's fold. A patient stays whole; outcomes and cohorts are spread evenly.

        scikit-learn's StratifiedGroupKFold takes longer than a fit, and knows only one stratum.
        """
        _, first, patient = np.unique(self.patient, return_index=True, return_inverse=True)
        has_outcome = np.bincount(patient, self.outcome) > 0
        order = np.lexsort((chance.random(len(first)), self.cohort[first], has_outcome))
        return np.asarray(order.argsort()[patient] % count)
