"""How much a Hub repo's history takes of its owner's quota. Every file that was ever replaced still counts."""

from datetime import date, timedelta
from statistics import median_low

from pydantic import BaseModel

from cefrflow import wording

FREE_PRIVATE_BYTES = 100_000_000_000
_UPLOADS_REMEMBERED = 7
_SOON, _FAR_OFF = 30, 3650  # nights


class History(BaseModel):
    size: int
    dataset_size: int
    uploads: list[int] = []  # of the last commits

    def after(self, uploaded: int, dataset_size: int, *, is_typical: bool) -> "History":
        uploads = [*self.uploads, uploaded][-_UPLOADS_REMEMBERED:] if is_typical else self.uploads
        return History(size=self.size + uploaded, dataset_size=dataset_size, uploads=uploads)

    @property
    def nightly(self) -> int:
        return median_low(self.uploads or [0])

    @property
    def nights_left(self) -> int:
        return min(max(0, FREE_PRIVATE_BYTES - self.size) // max(1, self.nightly), _FAR_OFF)

    @property
    def is_filling(self) -> bool:
        return 0 < self.nights_left < _SOON

    def described(self, pipeline: str, today: date) -> str:
        quota = f"a free account's private quota of {wording.size(FREE_PRIVATE_BYTES)}"
        if self.nights_left == 0:
            outlook = f"That leaves no room in {quota}."
        elif not self.nightly:
            outlook = f"The next commits will show when it fills {quota}."
        else:
            full = wording.day(today + timedelta(self.nights_left))
            when = "will not be full for ten years" if self.nights_left == _FAR_OFF else f"will be full on {full}"
            outlook = f"At {wording.size(self.nightly)} a night, {quota} {when}, if no other repo shares it."
        return (
            f"With its history the repo takes {wording.size(self.size)}, for a dataset of "
            f"{wording.size(self.dataset_size)}. {outlook} `cefrflow squash {pipeline}` frees the history."
        )
