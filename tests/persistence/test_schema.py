import dataclasses

import numpy as np
import pytest
from scipy import sparse

from fastlogreg import DataError, LogisticRegression
from fastlogreg.options import SETTINGS
from fastlogreg.persistence import log_schema, migrations, model_file, schema
from fastlogreg.persistence.json_objects import JsonObject

OBJECTS = {
    name: each
    for name, each in (vars(schema) | vars(log_schema)).items()
    if isinstance(each, JsonObject)
}


@pytest.mark.parametrize("name", OBJECTS)
def test_every_attribute_has_a_key(name):
    attributes = {field.name for field in dataclasses.fields(OBJECTS[name].cls)}
    stored_elsewhere = {"feature_spec", "importance_sums", "products", "offset_column"}
    stored_elsewhere |= {"added", "changes", "margin_gap"}
    assert attributes - stored_elsewhere == set(OBJECTS[name].keys.values())


def test_every_setting_has_a_key():
    assert set(schema.SETTINGS) == set(SETTINGS)


def test_every_old_format_has_a_migration():
    assert sorted(migrations.MIGRATIONS) == list(range(1, schema.FORMAT_VERSION))


@pytest.mark.parametrize("form, name", [(np.asarray, "linear"), (sparse.csr_array, "hashed")])
def test_the_zeros_among_class_weights_are_not_stored(form, name, monkeypatch):
    X, y = np.eye(50).repeat(2, axis=0), np.arange(50).repeat(2)
    whole = dataclasses.replace(LogisticRegression(epochs=1).fit(form(X), y).model_, learner=None)
    model = dataclasses.replace(whole, **{name: getattr(whole, name) * np.eye(50)})
    data = model_file.to_bytes(model)
    assert len(data) < len(model_file.to_bytes(whole)) - 49 * 50 * 4
    assert (model_file.from_bytes(data).stored_weights() == model.stored_weights()).all()
    monkeypatch.setattr("fastlogreg.limits.MAX_MODEL_BYTES", len(data))
    with pytest.raises(DataError, match="weights"):
        model_file.from_bytes(data)
