"""The commands and their flags. Each docstring is the command's line in `--help`, and its usage."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from fastlogreg import __version__
from fastlogreg.cli.flags import LEARNING, THIS_RUN, Add, Flags, Parser, checked
from fastlogreg.cli.requirement import PASSING
from fastlogreg.commands.offered_options import OFFERED, READING
from fastlogreg.options import LOSS_NAMES, TUNABLE
from fastlogreg.options.values import names, number

if TYPE_CHECKING:
    from fastlogreg.commands.arguments import Arguments

COUNT, COUNT_OR_ZERO = (checked(number(least, whole=True)) for least in (1, 0))


def train(flags: Flags) -> None:
    """train a model, or go on training one
    DATA... --label COL -o MODEL"""
    _add_training(flags)
    flags.add("--resume", metavar="MODEL", help="go on from this model or checkpoint")
    flags.options(OFFERED["train"])
    for flag, help in (
        ("--repeat", "with --resume, learn files that the model has learned before"),
        ("--force", "resume although the new data or model looks broken"),
    ):
        flags.sections[THIS_RUN].add_argument(flag, action="store_true", help=help)


def predict(flags: Flags) -> None:
    """score rows into CSV or Parquet
    MODEL DATA... [-o OUT]"""
    flags.model()
    flags.data()
    flags.output("OUT", "a .csv or .parquet file (default: CSV on standard output)", False)
    flags.add(
        "--keep", metavar="COLS", type=names, action=Add, help="columns to copy to the output"
    )
    flags.add("--score-column", metavar="NAME", help="the name of the score's column")
    flags.add("--top", metavar="K", type=COUNT, help="of many classes, only the K likeliest")
    flags.json()
    flags.options(OFFERED["predict"])


def evaluate(flags: Flags) -> None:
    """measure a model on labelled rows
    MODEL DATA..."""
    flags.model()
    _add_measuring(flags, "add AUC and NDCG within each value of this column, such as a user")
    flags.options(OFFERED["evaluate"])


def compare(flags: Flags) -> None:
    """say whether a new model is better than an old one
    OLD NEW DATA..."""
    flags.model("old", "the model in use")
    flags.model("new", "the model that might replace it")
    _add_measuring(flags, "treat rows with one value of this column, such as a user, as correlated")
    help = "exit with status 3 unless the new model is better, or no worse"
    flags.add("--require", choices=list(PASSING), help=help)
    flags.options(OFFERED["compare"])


def features(flags: Flags) -> None:
    """list a model's weights by name
    MODEL"""
    flags.model()
    help = "how many (default: 20; with --by-column, all)"
    flags.add("--top", metavar="K", type=COUNT_OR_ZERO, help=help)
    orders = ["largest", "smallest", "positive", "negative"]
    flags.add("--order", choices=orders, help="which come first (default: largest)")
    flags.ranking()
    flags.add("--min-count", metavar="ROWS", type=COUNT_OR_ZERO, help="hide features in fewer rows")
    instead = flags.main.add_mutually_exclusive_group()
    instead.add_argument("--class", dest="of_class", metavar="NAME", help="of this class alone")
    instead.add_argument("--by-class", action="store_true", help="list K for each class")
    instead.add_argument("--by-column", action="store_true", help="rank whole columns instead")
    instead.add_argument("--pairs", action="store_true", help="rank interacting pairs of columns")
    flags.output("TABLE.csv", "write a table for spreadsheets", False)
    flags.json()
    flags.options(["verbose"])


def select(flags: Flags) -> None:
    """make a smaller model that only scores
    MODEL -o SMALLER"""
    flags.model()
    flags.add("--top", metavar="K", type=COUNT, help="keep K weights")
    flags.ranking()
    size = checked(number(0))
    flags.add("--min-weight", metavar="W", type=size, help="keep weights of at least this size")
    flags.add("--keep-columns", metavar="COLS", type=names, action=Add, help="columns to keep")
    flags.add("--vectors", metavar="N", type=COUNT_OR_ZERO, help="keep N latent vectors")
    help = "choose and fit the weights on these rows"
    flags.add("--refit", metavar="DATA", nargs="+", action="extend", help=help)
    flags.labelled("held-out rows: print loss against the number of weights")
    flags.output("SMALLER", "where to save the smaller model")
    flags.json()
    flags.options(READING)


def tune(flags: Flags) -> None:
    """try many settings in one read, and save the best
    DATA... --label COL -o MODEL [--learning-rate A,B] [--l1 A,B] [--l2 A,B]"""
    _add_training(flags)
    flags.options(OFFERED["train"], lists=TUNABLE)


def report(flags: Flags) -> None:
    """write a report on a model, as one HTML page
    MODEL -o REPORT.html"""
    flags.model()
    flags.labelled("held-out rows: add metrics and calibration")
    flags.ranking()
    flags.output("REPORT.html", "where to write the page")
    flags.options(READING)


def export(flags: Flags) -> None:
    """write the weights and the encoding as JSON
    MODEL [DATA...] -o WEIGHTS"""
    flags.model()
    help = "rows to add with their keys and scores, as tests for a scorer in another language"
    flags.parser.add_argument("data", metavar="DATA", nargs="*", help=help)
    flags.output("WEIGHTS", "where to write them; a name that ends in .gz is compressed")
    help = "how many rows of DATA to add (default: 100)"
    flags.add("--rows", type=COUNT, metavar="N", help=help)
    flags.options(READING)


def info(flags: Flags) -> None:
    """say what a model was trained on, and how
    MODEL"""
    flags.model()
    flags.json()
    flags.options(["verbose"])


def _add_training(flags: Flags) -> None:
    flags.data()
    flags.labelled(
        "held-out rows: report their loss, and stop early", "the format's or the model's"
    )
    flags.output("MODEL", "where to save the model")
    flags.json()
    flags.sections[LEARNING].add_argument(
        "--loss", choices=LOSS_NAMES, help="squared for linear regression (default: logistic)"
    )


def _add_measuring(flags: Flags, group_help: str) -> None:
    flags.data()
    flags.labelled()
    help = "also for each value of this column, or of COL:day or COL:hour; may be repeated"
    flags.add("--by", metavar="COL", action="append", help=help)
    flags.add("--group", metavar="COL", help=group_help)
    flags.json()


COMMANDS = (train, predict, evaluate, compare, features, select, tune, report, export, info)


def parse(argv: Sequence[str] | None) -> "Arguments":
    """The command's name and its arguments; by default, those of the process."""
    argv = sys.argv[1:] if argv is None else argv
    parser = Parser(
        prog="fastlogreg", description="Logistic regression for click logs larger than memory."
    )
    parser.add_argument("--version", action="version", version=f"fastlogreg {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for command in COMMANDS:
        name, (about, _, usage) = command.__name__, (command.__doc__ or "").partition("\n")
        usage = f"%(prog)s {usage.strip()} [options]"
        own = commands.add_parser(
            name, help=about, description=about, usage=usage, allow_abbrev=False, add_help=False
        )
        if name in argv[:1]:
            command(flags := Flags(own))
            flags.sections[THIS_RUN].add_argument("-h", "--help", action="help", help="show this")
            # Flags may stand between the files.
            arguments = vars(own.parse_intermixed_args(argv[1:])) | {"command": name}
            if len(arguments.get("by") or ()) == 1:
                arguments["by"] = arguments["by"][0]
            return arguments
    return vars(parser.parse_args(argv))
