"""Every option, defined once. The estimators' parameters and the command's flags come from here."""

import codecs
import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from fastlogreg import limits
from fastlogreg.errors import OptionError

AUTO = "auto"
OPTIMIZERS = ("ftrl", "adagrad", "sgd", "adam", "lbfgs")
TUNABLE = ("learning_rate", "l1", "l2")
TABLE_OPTIONS = (
    "categorical", "numeric", "ignore", "ordinal", "multi_valued", "time_format", "crosses",
    "weight_column", "impressions_column",
)  # fmt: skip
Check = Callable[[Any], Any]  # takes a Python value or a flag's text; returns the plain form


def number(low: float, high: float = math.inf, above: bool = False, whole: bool = False) -> Check:
    def check(value: Any) -> float:
        kind = "a whole number" if whole else "a number"
        lower = f"above {low}" if above else f"of at least {low}"
        wanted = f"{kind} {lower}" + (f" and at most {high}" if high < math.inf else "")
        try:
            parsed = int(value) if whole and not isinstance(value, float) else float(value)
        except (TypeError, ValueError):
            raise ValueError(wanted) from None
        inside = low <= parsed <= high and math.isfinite(parsed) and not (above and parsed == low)
        if not inside or isinstance(value, bool) or (whole and parsed != int(parsed)):
            raise ValueError(wanted)
        return int(parsed) if whole else parsed

    return check


def either(word: str, other: Check) -> Check:
    def check(value: Any) -> Any:
        try:
            return word if isinstance(value, str) and value == word else other(value)
        except ValueError as error:
            raise ValueError(f"{word!r} or {error}") from None

    return check


def one_of(*choices: Any) -> Check:
    def check(value: Any) -> Any:
        if value not in choices:
            raise ValueError("one of " + ", ".join(map(repr, choices)))
        return choices[choices.index(value)]

    return check


def names(value: Any, separator: str = ",") -> list[str]:
    if isinstance(value, str):
        return [name.strip() for name in value.split(separator)]
    return [str(name) for name in value] if isinstance(value, Iterable) else [str(value)]


def by_column(inner: Check) -> Check:
    def check(value: Any) -> dict[str, Any]:
        if isinstance(value, str) and "=" in value:
            value = dict([value.split("=", 1)])
        if not isinstance(value, Mapping):
            raise ValueError("a dict by column (COLUMN=VALUE on the command line)")
        return {str(column): inner(item) for column, item in value.items()}

    return check


def crosses(value: Any) -> Any:
    items = [value] if isinstance(value, str) else list(value)
    parsed = [item if item == "all" else names(item, ":") for item in items]
    if any(cross != "all" and not 2 <= len(cross) == len(set(cross)) for cross in parsed):
        raise ValueError("'all', or groups of two or more different columns such as A:B")
    return parsed


def class_weights(value: Any) -> dict[str, float]:
    if isinstance(value, str):
        value = dict(item.rpartition("=")[::2] for item in value.split(","))
    if not isinstance(value, Mapping):
        raise ValueError("a weight for each label, such as {1: 10} or 1=10")
    return {str(label): number(0, above=True)(weight) for label, weight in value.items()}


def separator(value: Any) -> str:
    value = {"\\t": "\t", "tab": "\t", "space": " "}.get(value, value)
    if not (isinstance(value, str) and len(value) == 1 and value.isascii()) or value in '"\r\n':
        raise ValueError("one ASCII character, 'tab' or 'space'")
    return value


def encoding(value: Any) -> str:
    try:
        return codecs.lookup(value).name
    except LookupError:
        raise ValueError("the name of a text encoding, such as 'cp1252' or 'utf-16'") from None


def seed(value: Any) -> int:
    # As in scikit-learn, a NumPy RandomState stands for a seed drawn from it.
    return number(0, whole=True)(value.randint(2**31) if hasattr(value, "randint") else value)


def plain(value: Any) -> Any:
    return value.item() if hasattr(value, "item") else value


def threads(value: Any) -> int | None:
    return None if value in (-1, "-1") else int(number(1, whole=True)(value))


def option(default: Any, check: Check, help: str, **flag: Any) -> Any:
    """`flag` has what the flag needs beyond its parameter's name: `flag`, `metavar`, `action`."""
    return dataclasses.field(default=default, metadata={"check": check, "help": help, **flag})


SWITCH = one_of(True, False)
FLOAT_OR_AUTO = either(AUTO, number(0))
COUNT = number(1, whole=True)
RATE = number(0, 1, above=True)


class Options:
    __dataclass_fields__: Any

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """The options of this class among those given, checked and in their plain form."""
        checked = {}
        for field in dataclasses.fields(cls):  # type: ignore[arg-type]
            value = given.get(field.name, field.default)
            if value is field.default or (value is None and field.name == "random_state"):
                continue
            try:
                checked[field.name] = field.metadata["check"](value)
            except (TypeError, ValueError) as error:
                raise OptionError(f"{spelled(field.name)} must be {error}, not {value!r}") from None
        return cls(**checked)


# fmt: off
@dataclass(kw_only=True, eq=False, repr=False)
class Settings(Options):
    """The options of a model, saved with it."""

    l1: Any = option(AUTO, FLOAT_OR_AUTO, "L1 penalty on the sum of losses; gives true zeros")
    l2: Any = option(AUTO, FLOAT_OR_AUTO, "L2 penalty on the sum of losses; scikit-learn's 1/C")
    bits: int = option(22, number(1, limits.MAX_BITS, whole=True), "hash into 2^BITS slots")
    optimizer: str = option("ftrl", one_of(*OPTIMIZERS), ", ".join(OPTIMIZERS), metavar="NAME")
    learning_rate: Any = option(
        AUTO, either(AUTO, number(0, above=True)), "size of the steps", metavar="RATE")
    decay: float = option(1.0, RATE, "multiply the rate by this after each epoch")
    epochs: Any = option(AUTO, either(AUTO, COUNT), "passes over the data")
    batch_size: Any = option(1, either("all", COUNT), "rows in a step, or 'all'", metavar="ROWS")
    shuffle: Any = option(
        AUTO, one_of(AUTO, True, False), "learn rows in random order", action="either")
    random_state: Any = option(0, seed, "seed for shuffling", flag="--seed", metavar="SEED")
    half_life: float | None = option(
        None, number(1), "forget: halve a weight's confidence every ROWS rows that use it",
        metavar="ROWS")
    categorical: Any = option(None, names, "columns to read as text", metavar="COLS", action="add")
    numeric: Any = option(
        None, names, "columns that get one linear weight", metavar="COLS", action="add")
    ignore: Any = option(None, names, "columns to leave out", metavar="COLS", action="add")
    ordinal: Any = option(
        None, by_column(names), "one linear weight on the ranks of these levels",
        metavar="COL=A,B,C", action="add")
    multi_valued: Any = option(
        None, by_column(separator), "a text column of several values, and what separates them",
        metavar="COL=SEP", action="add")
    time_format: Any = option(
        None, by_column(str), "a column of times, and its strptime format",
        metavar="COL=FORMAT", action="add")
    crosses: Any = option(
        None, crosses, "a conjunction of columns, or 'all' for every pair",
        flag="--cross", metavar="A:B", action="add")
    positive: Any = option(None, plain, "the label value that counts as 1", metavar="VALUE")
    threshold: float = option(0.5, number(0, 1), "the probability above which the class is 1")
    weight_column: Any = option(None, str, "the column of row weights", metavar="COL")
    impressions_column: Any = option(
        None, str, "for aggregated logs: impressions, with the label counting clicks",
        metavar="COL")
    class_weight: Any = option(
        None, either("balanced", class_weights), "weights of the classes, or 'balanced'",
        metavar="LABEL=W,...")
    names: bool = option(
        True, SWITCH, "store no values from the data", flag="--no-names", action="off")
    min_name_count: int = option(
        10, number(1, limits.MAX_NAME_COUNT, whole=True),
        "store a value only once seen in this many rows", metavar="ROWS")
    fit_intercept: bool = option(
        True, SWITCH, "fit no intercept", flag="--no-intercept", action="off")

    def __post_init__(self) -> None:
        if type(self) is not Settings:  # an estimator holds its parameters unchecked until `fit`
            return
        if self.optimizer == "adam" and self.l1 not in (AUTO, 0):
            raise OptionError("adam cannot take an L1 penalty; use ftrl, adagrad, sgd or lbfgs")
        if self.half_life and self.optimizer not in ("ftrl", "adagrad"):
            raise OptionError(f"{spelled('half_life')} works with ftrl and adagrad only")

    @property
    def textbook(self) -> bool:
        """Whether the plain algorithm was asked for: no scaling, penalty or early stop is added."""
        return self.optimizer in ("sgd", "adam") and self.learning_rate != AUTO


@dataclass(kw_only=True, eq=False, repr=False)
class Run(Options):
    """The options of one run or one input. They bind no later run."""

    sep: str | None = option(None, separator, "the field separator (default: inferred)")
    header: bool | None = option(
        None, SWITCH, "whether the first row names the columns", action="either")
    columns: Any = option(None, names, "column names, for a file without a header", metavar="COLS")
    encoding: str = option("utf-8", encoding, "the encoding of text files")
    negative_rate: float | None = option(
        None, RATE, "the share of its negatives that this input kept", metavar="R")
    validation_negative_rate: float | None = option(
        None, RATE, "the same for the validation data, if it differs", metavar="R", training=True)
    on_bad_rows: str = option(
        "error", one_of("error", "skip"), "stop at a bad row, or skip and count it",
        metavar="error|skip")
    n_jobs: int | None = option(
        None, threads, "threads to use (default: all usable cores)", flag="--threads", metavar="N")
    temp_dir: Any = option(None, str, "where batches spill", metavar="DIR")
    checkpoint: Any = option(
        None, str, "where a long run saves its progress (command line: OUTPUT.checkpoint)",
        metavar="FILE", training=True)
    checkpoint_seconds: float = option(
        60.0, number(0), "time between checkpoints", metavar="SECONDS", training=True)
    verbose: bool | None = option(
        None, SWITCH, "print no summary or progress", flag="--quiet", action="off")
    scheduler: Any = option(
        None, lambda value: value, "run on this Dask cluster", metavar="ADDRESS")
# fmt: on


FIELDS = {field.name: field for options in (Settings, Run) for field in dataclasses.fields(options)}


def flag_of(name: str) -> str:
    return FIELDS[name].metadata.get("flag", "--" + name.replace("_", "-"))


def spelled(name: str) -> str:
    """An option as both faces spell it, for messages."""
    flag = flag_of(name)
    return flag if flag == f"--{name}" else f"{flag} ({name})"
