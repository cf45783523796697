"""The flags that several commands share. Those that are options come from `fastlogreg.options`."""

import argparse
import dataclasses
from collections.abc import Callable, Iterable, Sequence

from fastlogreg.options import CHANGE_OPTIONS, FIELDS, RUN_OPTIONS, flag_of
from fastlogreg.options.values import Check, names

Parser = argparse.ArgumentParser
MAIN = "most often used"
LEARNING, THIS_RUN = "how it learns", "this run"
# The sections of `--help`, in order. An option that none lists goes with its kind.
SECTIONS = {
    MAIN: "ignore crosses interactions multiclass",
    "labels and weights": "positive threshold weight_column impressions_column offset_column "
    "class_weight negative_rate validation_negative_rate",
    "columns (by default, each role is inferred)": "categorical numeric ordinal multi_valued "
    "weighted words time_format decimal",
    LEARNING: "",
    "interactions": "factors factor_rate factor_l2",
    "what the model stores": "bits names min_name_count",
    "reading files": "format sep quote escape header columns encoding zero_based on_bad_rows",
    "changing a model, with --resume": " ".join(CHANGE_OPTIONS),
    THIS_RUN: "",
}
SECTION_OF = {name: title for title, listed in SECTIONS.items() for name in listed.split()}
SECTION_OF["fixed"] = MAIN


class Add(argparse.Action):
    """A flag that may be repeated, each time adding to its list or dict."""

    def __call__(
        self, parser: Parser, namespace: argparse.Namespace, value: object, flag: str | None = None
    ) -> None:
        before = getattr(namespace, self.dest, None) or type(value)()
        joined = before | value if isinstance(value, dict) else before + value  # type: ignore[operator]
        setattr(namespace, self.dest, joined)


def checked(check: Check) -> Callable[[str], object]:
    """An argparse `type` from one of the checks in `options.values`."""

    def convert(text: str) -> object:
        try:
            return check(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(f"must be {error}, not {text!r}") from None

    return convert


class Flags:
    """One command's parser, whose `--help` has the flags in sections."""

    def __init__(self, parser: Parser) -> None:
        self.parser = parser
        self.sections = {title: parser.add_argument_group(title) for title in SECTIONS}
        self.main = self.sections[MAIN]
        self.add = self.main.add_argument

    def options(self, options: Iterable[str], lists: Sequence[str] = ()) -> None:
        """Add options. One that is not given stays out of the result, as a resumed model needs."""
        for name in options:
            usual = THIS_RUN if name in RUN_OPTIONS else LEARNING
            self.sections[SECTION_OF.get(name, usual)].add_argument(
                flag_of(name),
                dest=name,
                default=argparse.SUPPRESS,
                **_keywords(FIELDS[name], is_list=name in lists),  # type: ignore[arg-type]
            )

    def model(self, name: str = "model", help: str = "a model file") -> None:
        """Add a model file as a positional argument."""
        self.parser.add_argument(name, metavar=name.upper(), help=help)

    def data(self) -> None:
        """Add the input files as positional arguments."""
        help = "files, globs, folders, or - for standard input"
        self.parser.add_argument("data", metavar="DATA", nargs="+", help=help)

    def output(self, metavar: str, help: str, required: bool = True) -> None:
        """Add `-o`."""
        self.add("-o", "--output", metavar=metavar, required=required, help=help)

    def json(self) -> None:
        """Add `--json`."""
        self.add("--json", action="store_true", help="print the result as JSON")

    def ranking(self) -> None:
        """Add `--ranking`."""
        help = "rank by weight times the feature's standard deviation (default), or by weight alone"
        self.add("--ranking", choices=["effect", "weight"], help=help)

    def labelled(self, validation: str | None = None, default: str = "the model's") -> None:
        """Add `--label`, and `--validation` if its help is given."""
        self.add("--label", metavar="COL", help=f"the label column (default: {default})")
        if validation:
            self.add("--validation", metavar="DATA", nargs="+", action="extend", help=validation)


def _keywords(field: "dataclasses.Field[object]", is_list: bool) -> dict[str, object]:
    """The arguments of `add_argument` for an option's field."""
    about, action = field.metadata, field.metadata.get("action")
    help, check = about["help"], about["check"]
    if action in ("on", "off"):
        return {"help": help, "action": "store_true" if action == "on" else "store_false"}
    if field.default is not None:
        help += f" (default: {field.default})"
    if action == "either":
        return {"help": help, "action": argparse.BooleanOptionalAction}
    if is_list:
        each = checked(lambda text: [check(item) for item in names(text)])
        return {"help": help, "type": each, "metavar": "A,B"}
    keywords = {"help": help, "type": checked(check), "metavar": about.get("metavar")}
    return keywords | {"action": Add} if action == "add" else keywords
