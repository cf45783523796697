"""One entry in the record of how resumed runs have changed a model's definition."""

from dataclasses import dataclass

ADD_COLUMN, DROP_COLUMN = "add column", "drop column"
ADD_CROSS, DROP_CROSS = "add cross", "drop cross"
SET = "set"


@dataclass(frozen=True)
class Change:
    """A column or a cross that was added or dropped, or an option that was set."""

    time: str  # ISO 8601, in UTC
    rows: int  # that the model had learned by then
    action: str
    name: str
    old: float | str | None = None  # an option's value, or a column's role
    new: float | str | None = None
