"""`compare --require`: the verdict as an exit status."""

from collections.abc import Mapping

PASSING = {"better": ["better"], "no-worse": ["better", "same"]}


class UnmetRequirement(Exception):
    """The new model is not as good as `--require` asks."""


def check_requirement(required: str | None, result: Mapping[str, object]) -> None:
    """Raise unless a comparison meets it. One without an interval shows nothing, so meets none."""
    if required and result["low"] is None:
        raise UnmetRequirement(f"--require {required} is not met: too few rows or groups to tell")
    if required and result["verdict"] not in PASSING[required]:
        raise UnmetRequirement(
            f"--require {required} is not met: the verdict is {result['verdict']}"
        )
