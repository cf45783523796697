import dataclasses

import pytest

from fastlogreg.options import SETTINGS
from fastlogreg.persistence import schema
from fastlogreg.persistence.json_objects import JsonObject

OBJECTS = {name: each for name, each in vars(schema).items() if isinstance(each, JsonObject)}


@pytest.mark.parametrize("name", OBJECTS)
def test_every_attribute_has_a_key(name):
    attributes = {field.name for field in dataclasses.fields(OBJECTS[name].cls)}
    stored_elsewhere = {"feature_spec", "importance_sums", "products", "offset_column"}
    stored_elsewhere |= {"added", "changes"}
    assert attributes - stored_elsewhere == set(OBJECTS[name].keys.values())


def test_every_setting_has_a_key():
    assert set(schema.SETTINGS) == set(SETTINGS)


def test_every_old_format_has_a_migration():
    assert sorted(schema.MIGRATIONS) == list(range(1, schema.FORMAT_VERSION))
