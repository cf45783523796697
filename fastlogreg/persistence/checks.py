"""What must hold of a model read from a file, since kernels trust every size they are given."""

import dataclasses
import typing
from typing import Any

import numpy as np

from fastlogreg.features.matrices import Moments
from fastlogreg.features.sketch import SlotCounts
from fastlogreg.models.model import Model, Record
from fastlogreg.optim.optimizers import RULES
from fastlogreg.optim.step_state import Clock
from fastlogreg.options import TUNABLE


def _require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"bad {what}")


def _has_type(value: Any, kind: Any) -> bool:
    origin, inner = typing.get_origin(kind), typing.get_args(kind)
    if origin is list:
        return isinstance(value, list) and all(_has_type(item, inner[0]) for item in value)
    if origin is dict:
        return isinstance(value, dict) and all(_has_type(item, inner[1]) for item in value.values())
    if inner:
        return any(_has_type(value, choice) for choice in inner)
    if isinstance(value, int) and kind is float:
        return abs(value) < 2**63
    return kind is Any or isinstance(value, int | float if kind is float else kind)


def _check_fields(record: Any) -> None:
    for field in dataclasses.fields(record):
        if field.name != "loss":
            _require(_has_type(getattr(record, field.name), field.type), field.name)


def check_model(model: Model) -> None:
    spec, feature_spec = model.spec, model.spec.feature_spec
    for record in spec, spec.classes, model.record, *(feature_spec.columns if feature_spec else ()):
        _check_fields(record)
    _check_record(model.record)
    labels = [*spec.classes.negatives, spec.classes.positive or ["", ""]]
    _require(all(len(label) == 2 for label in labels), "classes")
    size = feature_spec.size if feature_spec else spec.width
    _check_weights(model, size)
    if feature_spec and model.tally:
        _check_tally(model.tally, len(model.slots), len(feature_spec.features))
    else:
        _check_moments(model.moments, len(model.linear))
    if model.state:
        _check_state(model, model.state, size)


def _check_record(record: Record) -> None:
    _require(0 <= record.rows < 2**62 and record.runs >= 0, "count of rows")
    _check_choices(record.choices)
    pairs = [*record.curve, *record.shifts, *record.marks.values()]
    _require(np.array(pairs, float).shape in [(0,), (len(pairs), 2)], "record")


def _check_weights(model: Model, size: int) -> None:
    slots, feature_spec = model.slots, model.spec.feature_spec
    _require(slots.shape == model.hashed.shape and model.hashed.dtype.kind == "f", "weights")
    _require(not len(slots) or (slots.min() >= 0 and slots.max() < size), "slots")
    terms = [(len(feature_spec.terms),)] if feature_spec else [(0,), (size,)]
    _require(model.linear.shape in terms and model.linear.dtype == np.float64, "linear weights")
    parts = model.hashed, model.linear, model.intercept
    _require(all(np.isfinite(part).all() for part in parts), "weights")


def _check_moments(moments: Moments | None, linear_terms: int) -> None:
    _require(
        moments
        and moments.columns[-1:].tolist() == [np.inf]
        and len(moments.columns) > linear_terms
        and np.isfinite(moments[1:]).all()
        and (abs(moments.share) <= 1).all(),
        "moments",
    )


def _check_choices(choices: dict[str, Any]) -> None:
    kinds = dict.fromkeys([*TUNABLE, "epochs"], float) | {"class_weights": list[float]}
    for name, kind in kinds.items():
        _require(_has_type(choices[name], kind), name)
        _require(np.isfinite(np.array(choices[name], float)).all(), name)
    _require(len(choices["class_weights"]) == 2 and "reorders" in choices, "choices")
    _require(_has_type(choices["next_rate"], float | None), "next_rate")


def _check_tally(tally: SlotCounts, slots: int, features: int) -> None:
    names = tally.names
    by_slot = tally.counts, tally.features, tally.shared
    _require(all(part.shape == (slots,) and part.dtype.kind in "ub" for part in by_slot), "counts")
    _require(tally.features.max(initial=0) < max(features, 1), "features")
    by_name = names.owners, names.keys, names.sizes, tally.leads
    _require(all(part.shape == (len(names.owners),) for part in by_name), "names")
    _require([part.dtype.str[1:] for part in names] == ["u8", "u8", "u1", "u1"], "names")
    _require(names.text.shape == (names.sizes.sum(),), "names")


def _check_state(model: Model, state: dict[str, np.ndarray], size: int) -> None:
    cells = RULES[model.spec.settings.optimizer].cells
    terms = len(model.linear) + 1
    shapes = {
        "cells": (len(model.slots), cells),
        "linear": (terms, cells),
        "frame": (3, terms),
        "clock": (len(Clock),),
        "losses": (2,),
        "knobs": (4,),
    }
    optional = {"scales": (size, 2), "census": (len(state.get("census", ())), 5)}
    _require(shapes.keys() <= state.keys(), "training state")
    for name, part in state.items():
        _require(part.shape == (shapes | optional)[name], f"training state {name}")
        _require(part.dtype.kind == ("u" if name == "census" else "f"), f"training state {name}")
    _require(not state["clock"][Clock.WAITING :].any() and state["knobs"][0] > 0, "clock")
    _require(state.get("census", np.zeros((1, 1)))[:, 0].max(initial=0) < size, "census")
