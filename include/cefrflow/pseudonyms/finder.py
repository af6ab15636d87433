"""The settings of the model that finds names, and what has been measured of it."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cefrflow.models.annotator import Annotator, Raw

# For the dataset's card. docs/releasing.md has the method.
MEASURED = {
    "dslim/bert-base-NER": (
        "On labelled news and web text, that found 98% of the words in people's names and 85% of those in places in "
        "Swedish, and 93% and 82% in English. In lower case it found 77% and 57%, and 68% and 35%. German has not been "
        "measured."
    )
}
SPANS = pa.list_(pa.struct([("start", pa.int32()), ("end", pa.int32()), ("kind", pa.string())]))


@dataclass(frozen=True, kw_only=True)
class NameFinder(Annotator):
    """It is planned, computed and stored like any annotator, but has no config of the dataset."""

    kind = "names"
    implementation = "cefrflow.pseudonyms.tagger:NameModel"
    tries_int8 = False
    stored = Annotator.stored | {"names": SPANS}
    defining = ("language", "rules")
    incidental = (*Annotator.incidental, "max_tokens", "precision")

    model: str = "dslim/bert-base-NER"
    max_tokens: int = 128  # of a window. A longer text is read in several
    language: str = "any"
    rules: int = 1  # raise it with any change to `names_in`, so that stored texts are examined again

    def outputs(self, raw: Raw, flagged: NDArray[np.bool_]) -> dict[str, pa.Array]:
        return {}
