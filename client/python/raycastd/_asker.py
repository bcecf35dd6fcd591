"""What all queries of a handle share."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _hits
from ._answer import Answer
from ._arrays import Array, frozen
from ._batch import Batch
from ._handle import Handle, remembered
from ._hits import Fields, Hits
from ._progress import Progress


class Asker(Handle, ABC):
    @property
    @abstractmethod
    def vertices(self) -> Array:
        """Shape (V, 3), in world space."""

    @property
    @abstractmethod
    def faces(self) -> Array:
        """Shape (F, 3)."""

    @property
    @remembered
    def face_offsets(self) -> NDArray[np.int64]:
        """Where each instance starts in `faces`, `face_normals` and a tally, and then the total."""
        return frozen(self._content.face_offsets())

    @abstractmethod
    def _triangles(self) -> Array:
        """Shape (F, 3, 3), with the corners in the order that puts each normal in front."""

    def _array(self, question: str, name: str, batch: Batch, out: Any, progress: Progress) -> Array:
        array: Array = Answer(self._content, question, batch, progress).arrays([name], out)[name]
        return array

    def _hits(
        self, question: str, batch: Batch, fields: Fields, out: Any, progress: Progress
    ) -> Hits:
        answer = Answer(self._content, question, batch, progress)
        return _hits.assemble(Hits, answer.arrays(_hits.chosen(fields), out), answer.arena())
