"""A model file loads as it was saved, or is refused. Nothing that loads can crash a kernel."""

import contextlib
import json
import random
import warnings
import zlib

import numpy as np
import pytest
from sklearn.base import clone

import fastlogreg
from fastlogreg import LinearRegression, LogisticRegression, limits
from fastlogreg.errors import DataError, FastlogregError
from fastlogreg.persistence import model_file


@pytest.fixture(scope="module")
def trained(clicks):
    """Models of each kind, each with rows and labels that it can use."""
    frame = clicks(150).assign(size=["S", "M", "L"] * 50, tags="a|b", time="2026-03-02T10:00")
    table = LogisticRegression(
        bits=8, epochs=1, crosses=["site:mobile"], numeric=["visits"], min_name_count=2,
        ordinal={"size": ["S", "M", "L"]}, multi_valued={"tags": "|"},
    ).fit(frame, "click")  # fmt: skip
    matrix, y = frame[["price", "user"]].to_numpy(), frame["click"].to_numpy()
    pairs = clone(table).set_params(interactions="fwfm").fit(frame, "click")
    return [
        (pairs, frame, "click"),
        (LinearRegression(epochs=1, interactions="fm").fit(matrix, y), matrix, y),
        (table, frame, "click"),
        (table.select_features(30), frame, "click"),
        (LinearRegression(epochs=1).fit(matrix, y), matrix, y),
    ]


def opened(data):
    end = model_file.PREFIX.size + model_file.PREFIX.unpack_from(data)[2]
    return json.loads(data[model_file.PREFIX.size : end]), bytearray(
        data[end : -model_file.CHECKSUM.size]
    )


def sealed(header, arrays, version=model_file.FORMAT_VERSION):
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % model_file.ALIGNMENT)
    size = model_file.PREFIX.size + len(text) + len(arrays) + model_file.CHECKSUM.size
    data = model_file.PREFIX.pack(model_file.MAGIC, version, len(text), size) + text + arrays
    return data + model_file.CHECKSUM.pack(zlib.crc32(data))


def test_a_loaded_model_scores_and_saves_the_same(trained, tmp_path):
    for model, rows, _ in trained:
        model.save(tmp_path / "m")
        loaded = fastlogreg.load(tmp_path / "m")
        assert np.array_equal(loaded.predict(rows), model.predict(rows))
        assert model_file.to_bytes(loaded.model_) == (tmp_path / "m").read_bytes()


def test_any_cut_or_flipped_bit_is_refused(trained):
    data = model_file.to_bytes(trained[0][0].model_)
    for at in [*range(64), *range(64, len(data), 61), len(data) - 1]:
        for damaged in data[:at], data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :], data + b"\0":
            with pytest.raises(DataError, match=r"damaged|newer"):
                model_file.from_bytes(damaged)


def test_refusals_name_the_file(trained, tmp_path, monkeypatch):
    data = model_file.to_bytes(trained[0][0].model_)
    for content, problem in (
        (b"site,click\n", "is not a fastlogreg model"),
        (data[:-9], "is cut off or damaged"),
        (
            sealed(*opened(data), version=model_file.FORMAT_VERSION + 1),
            "has model format .*upgrade",
        ),
    ):
        (tmp_path / "clicks.model").write_bytes(content)
        with pytest.raises(DataError, match=rf"clicks\.model {problem}"):
            fastlogreg.load(tmp_path / "clicks.model")
    monkeypatch.setattr(limits, "MAX_MODEL_BYTES", 100)
    with pytest.raises(DataError, match="larger than the limit"):
        model_file.from_bytes(data)


def places(value):
    """Every container in a JSON value, with each of its keys."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value))[:12]:
            yield value, key
            yield from places(value[key])


ODD = [None, True, -1, 0, 1, 3, 2**40, 10**400, 0.5, 1e308, float("nan"), "", "x", "site", "list",
       "time", "ordinal", "real", "<f4", "<u8", "|u1", "\ud800",
       [], [0], [[]], ["site"], {}]  # fmt: skip


def mutated(data, chance):
    header, arrays = opened(data)
    if chance.random() < 0.25:
        at = chance.randrange(len(arrays) // 8) * 8
        arrays[at : at + 8] = np.float64(chance.choice([-1, 0, 1e18, 1e308, np.nan])).tobytes()
        return sealed(header, arrays), f"bytes at {at}"
    container, key = chance.choice(list(places(header)))
    before = container[key]
    if chance.random() < 0.1:
        del container[key]
        return sealed(header, arrays), f"no {key}"
    container[key] = chance.choice(ODD)
    return sealed(header, arrays), f"{key}: {before!r:.40} -> {container[key]!r:.20}"


def use(path, rows, labels):
    """Everything that one does with a model. Each step may be refused, but only in words."""
    try:
        model = fastlogreg.load(path)
    except DataError:
        return False
    steps = [
        lambda: model.predict(rows),
        lambda: model.evaluate(rows, labels),
        lambda: model.top_features(None),
        model.column_importance,
        model.info,
        lambda: model.select_features(5).predict(rows),
        lambda: model.set_params(epochs=1).partial_fit(rows, labels).predict(rows),
    ]
    for step in steps:
        with contextlib.suppress(FastlogregError), warnings.catch_warnings(action="ignore"):
            step()
    return True


def test_a_valid_checksum_over_wrong_content_is_refused_or_harmless(trained, tmp_path):
    chance, loaded = random.Random(0), 0
    for _ in range(500):
        model, rows, labels = chance.choice(trained)
        data, change = mutated(model_file.to_bytes(model.model_), chance)
        (tmp_path / "m").write_bytes(data)
        try:
            loaded += use(tmp_path / "m", rows, labels)
        except Exception as error:
            error.add_note(change)
            raise
    assert 40 < loaded < 400
