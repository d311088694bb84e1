"""What every mapping of matrix.yaml has in common."""

from collections.abc import Iterable, Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator
from pydantic_core import PydanticCustomError

from rlmatrix.model.errors import nearest


def problem(cause: str, *where: str | int) -> PydanticCustomError:
    """Return an error that points below the mapping that found it."""
    return PydanticCustomError("matrix", "{cause}", {"cause": cause, "where": where})


def refuse_unknown_keys(given: Iterable[str], valid: Sequence[str], note: str = "") -> None:
    """Raise for the first key that is neither valid nor an `x-` key, and name the nearest."""
    for key in given:
        if key not in valid and not key.startswith("x-"):
            raise problem(f"unknown key {key[:80]!r}{note}; {nearest(key, valid)}", key)


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        """Refuse unknown keys. Drop those without a value, and `x-` keys, which hold anchors."""
        if given is None:
            return {}
        if not isinstance(given, dict):
            return given
        valid = [field.alias or name for name, field in cls.model_fields.items()]
        refuse_unknown_keys(given, valid)
        return {key: value for key, value in given.items() if key in valid and value is not None}
