"""The kinds of value that settings have."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo


def absolute(location: str, info: ValidationInfo) -> str:
    return location.rstrip("/") if "://" in location else str(Path(info.context or ".", Path(location).expanduser()))


Name = Annotated[str, Field(min_length=1)]
Location = Annotated[Name, AfterValidator(absolute)]
RepoName = Annotated[str, Field(pattern=r"^[\w.-]+/[\w.-]+$")]
Share = Annotated[float, Field(ge=0, le=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)
