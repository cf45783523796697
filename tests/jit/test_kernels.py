import numpy as np

from fastlogreg.jit import helper, kernel, kernels


@helper
def ratio(above, below):
    return above / below


def adding(amount, variant):
    def add(above, below):
        return ratio(above, below) + amount

    return kernel(add, variant)


def test_kernels_and_helpers_divide_as_numpy_does():
    add = adding(1, "one")
    assert [add(3.0, 2.0), add(-3.0, 0.0)] == [2.5, -np.inf]


def test_the_cache_serves_each_variant_and_passes_over_damage(tmp_path, monkeypatch):
    def results():
        both = adding(1, "one"), adding(2, "two")
        return [(add(3.0, 2.0), len(add.stats.cache_hits)) for add in both]

    monkeypatch.setattr(kernels, "cache_folder", lambda: tmp_path)
    assert results() == [(2.5, 0), (3.5, 0)]
    assert results() == [(2.5, 1), (3.5, 1)]
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes()[:-1])
    assert results() == [(2.5, 0), (3.5, 0)]
