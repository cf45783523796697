"""Every option, defined once. The estimators' parameters and the command's flags come from here."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from fastlogreg import limits
from fastlogreg.errors import OptionError
from fastlogreg.options.values import (
    Check,
    by_column,
    class_weights,
    crosses,
    either,
    encoding,
    escape,
    names,
    number,
    one_of,
    or_none,
    plain,
    quote,
    seed,
    separator,
    threads,
    verbosity,
)

AUTO = "auto"
TUNABLE = ("learning_rate", "l1", "l2")
FACTOR_OPTIONS = ("factors", "factor_rate", "factor_l2")
TABLE_OPTIONS = (
    "categorical", "numeric", "ignore", "ordinal", "multi_valued", "time_format", "decimal",
    "words", "weighted", "crosses", "weight_column", "impressions_column", "offset_column",
)  # fmt: skip
CHANGE_OPTIONS = ("add_columns", "drop_columns", "add_crosses", "drop_crosses", "change")
LOSS_NAMES = ("logistic", "squared")  # softmax is asked for by `multiclass`
FORMATS = ("csv", "parquet", "jsonl", "arrow", "orc", "libsvm", "libffm", "vw")


class OptimizerTraits(NamedTuple):
    """What a value of the `optimizer` option means, and which other options suit it."""

    rule: str  # in optim/optimizers.py
    takes_l1: bool = True
    forgets: bool = False
    has_feature_rates: bool = False  # each feature of a row can have its own learning rate
    is_textbook: bool = False  # when it is given a rate
    is_solver: bool = False  # it goes on from one epoch of `rule` to the optimum


OPTIMIZERS = {
    "ftrl": OptimizerTraits("ftrl", forgets=True, has_feature_rates=True),
    "adagrad": OptimizerTraits("adagrad", forgets=True, has_feature_rates=True),
    "sgd": OptimizerTraits("sgd", is_textbook=True),
    "adam": OptimizerTraits("adam", takes_l1=False, is_textbook=True),
    "lbfgs": OptimizerTraits("ftrl", is_solver=True),
}


def option(default: Any, check: Check, help: str, **flag: Any) -> Any:
    """A field for one option. `flag` may give its `flag`, `metavar` and `action`, or its scope."""
    return dataclasses.field(default=default, metadata={"check": check, "help": help, **flag})


SWITCH = one_of(True, False)
FLOAT_OR_AUTO = either(AUTO, number(0))
COUNT = number(1, whole=True)
RATE = number(0, 1, above=True)


class Options:
    """A dataclass whose fields are options, each with its own check."""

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
        None, or_none(number(1)),
        "follow drift: halve a weight's sum of squared gradients every ROWS rows that use it",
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
    weighted: Any = option(
        None, by_column(separator), "a list whose members have values, and what precedes a value",
        metavar="COL=SEP", action="add")
    words: Any = option(
        None, names, "columns of free text, to split into words (default: inferred)",
        metavar="COLS", action="add")
    time_format: Any = option(
        None, by_column(str), "a column of times, and its strptime format",
        metavar="COL=FORMAT", action="add")
    decimal: str | None = option(
        None, one_of(".", ","), "the decimal mark, where 1.250 could be either (default: inferred)",
        metavar="MARK")
    crosses: Any = option(
        None, crosses, "a conjunction of columns, or 'all' for every pair",
        flag="--cross", metavar="A:B", action="add")
    interactions: str | None = option(
        None, one_of("fm", "fwfm", "ffm", AUTO),
        "learn how pairs of columns interact; 'auto' chooses the kind, or none",
        metavar="fm|fwfm|ffm|auto")
    factors: Any = option(
        AUTO, either(AUTO, number(1, limits.MAX_FACTORS, whole=True)),
        "length of the latent vectors", metavar="K")
    factor_rate: Any = option(
        AUTO, either(AUTO, number(0, above=True)), "size of the latent vectors' steps",
        metavar="RATE")
    factor_l2: Any = option(
        AUTO, FLOAT_OR_AUTO, "L2 penalty on a latent vector, for each row that uses it",
        metavar="L2")
    multiclass: bool = option(
        False, SWITCH, "learn every value of the label as a class, by softmax", action="on")
    positive: Any = option(None, plain, "the label value that counts as 1", metavar="VALUE")
    threshold: float = option(0.5, number(0, 1), "the probability above which the class is 1")
    weight_column: Any = option(None, str, "the column of row weights", metavar="COL")
    impressions_column: Any = option(
        None, str, "for aggregated logs: impressions, with the label counting clicks",
        metavar="COL")
    offset_column: Any = option(
        None, str, "a column that is added to the margin, and has no weight", metavar="COL")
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
        if self.l1 not in (AUTO, 0) and not OPTIMIZERS[self.optimizer].takes_l1:
            others = ", ".join(name for name, each in OPTIMIZERS.items() if each.takes_l1)
            raise OptionError(f"{self.optimizer} cannot take an L1 penalty; use one of {others}")
        if self.half_life and not OPTIMIZERS[self.optimizer].forgets:
            others = " and ".join(name for name, each in OPTIMIZERS.items() if each.forgets)
            raise OptionError(f"{spelled('half_life')} works with {others} only")
        self._check_interactions()

    def _check_interactions(self) -> None:
        for name in () if self.interactions else FACTOR_OPTIONS:
            if getattr(self, name) != AUTO:
                raise OptionError(f"{spelled(name)} needs --interactions")
        if self.interactions and self.uses_solver:
            raise OptionError("lbfgs solves linear models only; leave it or --interactions out")
        if self.interactions and self.batch_size != 1:
            raise OptionError(f"interactions learn row by row; leave {spelled('batch_size')} out")

    @property
    def uses_solver(self) -> bool:
        return OPTIMIZERS[self.optimizer].is_solver

    @property
    def online_epochs(self) -> int:
        """The number of epochs, for a run that has no small table to choose it on."""
        return 1 if self.epochs == AUTO or self.uses_solver else self.epochs

    @property
    def holds_back_crosses(self) -> bool:
        """Whether crosses may learn more slowly than the rest, which also raises their penalty."""
        is_open = self.learning_rate == self.l1 == self.l2 == AUTO
        return is_open and self.batch_size == 1 and OPTIMIZERS[self.optimizer].has_feature_rates

    @property
    def textbook(self) -> bool:
        """Whether the plain algorithm was asked for: no scaling, penalty or early stop is added."""
        return OPTIMIZERS[self.optimizer].is_textbook and self.learning_rate != AUTO


@dataclass(kw_only=True, eq=False, repr=False)
class RunOptions(Options):
    """The options of one run or one input. They bind no later run."""

    format: str | None = option(
        None, one_of(*FORMATS), f"{', '.join(FORMATS)} (default: inferred)", metavar="NAME")
    sep: str | None = option(None, separator, "the field separator (default: inferred)")
    quote: str | None = option(
        None, quote, "the quote character, or 'none' (default: inferred)", metavar="CHAR|none")
    escape: str | None = option(
        None, escape, "the character that escapes others (default: inferred)", metavar="CHAR")
    header: bool | None = option(
        None, SWITCH, "whether the first row names the columns", action="either")
    columns: Any = option(None, names, "column names, for a file without a header", metavar="COLS")
    encoding: str = option("utf-8", encoding, "the encoding of text files")
    zero_based: bool | None = option(
        None, SWITCH, "whether a LIBSVM file's indices count from 0 (default: inferred)",
        action="either")
    negative_rate: float | None = option(
        None, RATE, "the fraction of its negatives that this input kept", metavar="R")
    validation_negative_rate: float | None = option(
        None, RATE, "the same for the validation data, if it differs", metavar="R", training=True)
    on_bad_rows: str = option(
        "error", one_of("error", "skip"), "stop at a bad row, or skip and count it",
        metavar="error|skip")
    fixed: dict[str, object] | None = option(
        None, by_column(lambda value: value),
        "score as if every row had this value; the column need not be there",
        flag="--set", metavar="COL=VALUE", action="add", scoring=True)
    add_columns: list[str] | None = option(
        None, names, "add columns to the resumed model",
        flag="--add-column", metavar="COLS", action="add", training=True)
    drop_columns: list[str] | None = option(
        None, names, "drop columns from it, with their crosses",
        flag="--drop-column", metavar="COLS", action="add", training=True)
    add_crosses: list[str | list[str]] | None = option(
        None, crosses, "add a cross to it, or 'all'",
        flag="--add-cross", metavar="A:B", action="add", training=True)
    drop_crosses: list[str | list[str]] | None = option(
        None, crosses, "drop a cross from it, or 'all'",
        flag="--drop-cross", metavar="A:B", action="add", training=True)
    change: bool = option(
        False, SWITCH, "apply options that differ from the model's: a penalty, the rate, "
        "the half-life, a role, a cross or --ignore", action="on", training=True)
    n_jobs: int | None = option(
        None, threads, "threads to use (default: all usable cores)", flag="--threads", metavar="N")
    temp_dir: Any = option(None, str, "the folder for temporary files", metavar="DIR")
    checkpoint: Any = option(
        None, str, "where a long run saves its progress (command line: OUTPUT.checkpoint)",
        metavar="FILE", training=True)
    checkpoint_seconds: float = option(
        60.0, number(0), "time between checkpoints", metavar="SECONDS", training=True)
    verbose: bool | None = option(
        None, verbosity, "print no summary or progress", flag="--quiet", action="off")
    scheduler: Any = option(
        None, lambda value: value, "run on this Dask cluster", metavar="ADDRESS")
# fmt: on


FIELDS = {
    field.name: field for options in (Settings, RunOptions) for field in dataclasses.fields(options)
}
SETTINGS = [field.name for field in dataclasses.fields(Settings)]
RUN_OPTIONS = [field.name for field in dataclasses.fields(RunOptions)]


def flag_of(name: str) -> str:
    """The command line's flag for an option or another argument."""
    usual = "--" + name.replace("_", "-")
    return FIELDS[name].metadata.get("flag", usual) if name in FIELDS else usual


def spelled(name: str) -> str:
    """An option as the command line and Python spell it, for messages."""
    flag = flag_of(name)
    return flag if flag == f"--{name}" else f"{flag} ({name})"
