"""The commands and their flags. Those that are options come from `fastlogreg.options`."""

import argparse
import dataclasses
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from fastlogreg import __version__
from fastlogreg.options import FIELDS, RUN_OPTIONS, SETTINGS, TUNABLE, flag_of
from fastlogreg.options.values import names, number

TRAINING = [name for name in RUN_OPTIONS if not FIELDS[name].metadata.get("scoring")]
SCORING = [name for name in RUN_OPTIONS if not FIELDS[name].metadata.get("training")]
READING = [name for name in TRAINING if name in SCORING]
Parser = argparse.ArgumentParser


class Add(argparse.Action):
    """A flag that may be repeated, each time adding to its list or dict."""

    def __call__(self, parser: Parser, namespace: Any, value: Any, flag: str | None = None) -> None:
        before = getattr(namespace, self.dest, None) or type(value)()
        setattr(namespace, self.dest, before | value if isinstance(value, dict) else before + value)


def checked(check: Callable[[Any], Any]) -> Callable[[str], Any]:
    """An argparse `type` from one of the checks in `options.values`."""

    def convert(text: str) -> Any:
        try:
            return check(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(f"must be {error}, not {text!r}") from None

    return convert


def each(check: Callable[[Any], Any]) -> Callable[[str], list[Any]]:
    """The same check for every item of a comma-separated list."""
    return lambda text: [check(item) for item in names(text)]


def add_options(
    parser: Parser, title: str, options: Iterable[str], lists: Sequence[str] = ()
) -> None:
    """An option that is not given stays out of the result, so that a resumed model can tell."""
    group = parser.add_argument_group(title)
    for name in options:
        keywords = option_keywords(FIELDS[name], is_list=name in lists)
        group.add_argument(flag_of(name), dest=name, default=argparse.SUPPRESS, **keywords)


def option_keywords(field: dataclasses.Field[Any], is_list: bool) -> dict[str, Any]:
    """The arguments of `add_argument` for an option's field."""
    about, action = field.metadata, field.metadata.get("action")
    help = about["help"]
    if action in ("on", "off"):
        return {"help": help, "action": "store_true" if action == "on" else "store_false"}
    if field.default is not None:
        help += f" (default: {field.default})"
    if action == "either":
        return {"help": help, "action": argparse.BooleanOptionalAction}
    if is_list:
        return {"help": help, "type": checked(each(about["check"])), "metavar": "A,B"}
    keywords = {"help": help, "type": checked(about["check"]), "metavar": about.get("metavar")}
    return keywords | {"action": Add} if action == "add" else keywords


def add_model(parser: Parser) -> None:
    """Add the model file as a positional argument."""
    parser.add_argument("model", metavar="MODEL", help="a model file")


def add_data(parser: Parser) -> None:
    """Add the input files as positional arguments."""
    parser.add_argument(
        "data", metavar="DATA", nargs="+", help="files, globs, folders, or - for standard input"
    )


def add_output(parser: Parser, metavar: str, help: str, required: bool = True) -> None:
    """Add `-o`."""
    parser.add_argument("-o", "--output", metavar=metavar, required=required, help=help)


def add_json(parser: Parser) -> None:
    """Add `--json`."""
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def add_ranking(parser: Parser) -> None:
    """Add `--ranking`."""
    parser.add_argument(
        "--ranking",
        choices=["effect", "weight"],
        default="effect",
        help="rank by weight times the feature's standard deviation (default), or by weight alone",
    )


def add_labelled(parser: Parser, validation: str | None) -> None:
    """Add `--label`, and `--validation` if its help is given."""
    parser.add_argument("--label", metavar="COL", help="the label column (default: the model's)")
    if validation:
        parser.add_argument(
            "--validation", metavar="DATA", nargs="+", action="extend", help=validation
        )


def add_training(parser: Parser, lists: Sequence[str]) -> None:
    """Add what `train` and `tune` share. The options in `lists` take several values."""
    add_data(parser)
    add_labelled(parser, "held-out rows: report their loss, and stop early")
    add_output(parser, "MODEL", "where to save the model")
    parser.add_argument("--loss", choices=["logistic", "squared"], help="(default: logistic)")
    add_json(parser)
    add_options(parser, "options of the model", SETTINGS, lists)
    add_options(parser, "options of this run", TRAINING)


def train(parser: Parser) -> None:
    """train a model, or go on training one"""
    add_training(parser, ())
    parser.add_argument("--resume", metavar="MODEL", help="go on from this model or checkpoint")
    parser.add_argument(
        "--repeat", action="store_true", help="learn files that the model has learned before"
    )
    parser.add_argument(
        "--force", action="store_true", help="resume although the new data or model looks broken"
    )


def predict(parser: Parser) -> None:
    """score rows into CSV or Parquet"""
    add_model(parser)
    add_data(parser)
    add_output(parser, "OUT", "a .csv or .parquet file (default: CSV on standard output)", False)
    parser.add_argument(
        "--keep", metavar="COLS", type=names, action=Add, help="columns to copy to the output"
    )
    parser.add_argument("--score-column", metavar="NAME", help="the name of the score's column")
    add_options(parser, "options of this run", SCORING)


def evaluate(parser: Parser) -> None:
    """measure a model on labelled rows"""
    add_model(parser)
    add_data(parser)
    add_labelled(parser, None)
    parser.add_argument("--by", metavar="COL", help="also measure each value of this column")
    add_json(parser)
    add_options(
        parser, "if not as in training", ["positive", "weight_column", "impressions_column"]
    )
    add_options(parser, "options of this run", SCORING)


def features(parser: Parser) -> None:
    """list a model's weights by name"""
    add_model(parser)
    count = checked(number(0, whole=True))
    parser.add_argument(
        "--top", metavar="K", type=count, help="how many (default: 20; with --by-column, all)"
    )
    parser.add_argument(
        "--order",
        choices=["largest", "smallest", "positive", "negative"],
        default="largest",
        help="which come first (default: largest)",
    )
    add_ranking(parser)
    parser.add_argument(
        "--min-count", metavar="ROWS", type=count, default=0, help="hide rarer values"
    )
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--by-column", action="store_true", help="rank whole columns instead")
    instead.add_argument("--pairs", action="store_true", help="rank interacting pairs of columns")
    add_output(parser, "TABLE.csv", "write a table for spreadsheets", False)
    add_json(parser)


def select(parser: Parser) -> None:
    """make a smaller model that only scores"""
    add_model(parser)
    count, size = checked(number(1, whole=True)), checked(number(0))
    parser.add_argument("--top", metavar="K", type=count, help="keep K weights")
    add_ranking(parser)
    parser.add_argument(
        "--min-weight", metavar="W", type=size, help="keep weights of at least this size"
    )
    parser.add_argument(
        "--keep-columns", metavar="COLS", type=names, action=Add, help="keep only these columns"
    )
    vectors = checked(number(0, whole=True))
    parser.add_argument("--vectors", metavar="N", type=vectors, help="keep N latent vectors")
    parser.add_argument(
        "--refit", metavar="DATA", nargs="+", help="choose and fit the weights on these rows"
    )
    add_labelled(parser, "held-out rows: print loss against the number of weights")
    add_output(parser, "SMALLER", "where to save the smaller model")
    add_json(parser)
    add_options(parser, "options of this run", READING)


def tune(parser: Parser) -> None:
    """try many settings in one read, and save the best"""
    add_training(parser, TUNABLE)


def report(parser: Parser) -> None:
    """write a model's story as one HTML page"""
    add_model(parser)
    add_labelled(parser, "held-out rows: add metrics and calibration")
    add_ranking(parser)
    add_output(parser, "REPORT.html", "where to write the page")
    add_options(parser, "options of this run", READING)


def export(parser: Parser) -> None:
    """write the weights and the encoding as JSON"""
    add_model(parser)
    add_output(parser, "WEIGHTS", "where to write them")


def info(parser: Parser) -> None:
    """say what a model was trained on, and how"""
    add_model(parser)
    add_json(parser)


COMMANDS = (train, predict, evaluate, features, select, tune, report, export, info)


def parse(argv: Sequence[str] | None) -> dict[str, Any]:
    """The command's name and its arguments; by default, those of the process."""
    argv = sys.argv[1:] if argv is None else argv
    parser = Parser(
        prog="fastlogreg", description="Logistic regression for click logs larger than memory."
    )
    parser.add_argument("--version", action="version", version=f"fastlogreg {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for command in COMMANDS:
        name, about = command.__name__, command.__doc__
        own = commands.add_parser(name, help=about, description=about, allow_abbrev=False)
        if name in argv[:1]:
            command(own)
            # Flags may stand between the files.
            return {"command": name} | vars(own.parse_intermixed_args(argv[1:]))
    return vars(parser.parse_args(argv))
