import os

import pytest

from fastlogreg.runtime import cores
from fastlogreg.runtime.threads import usable_threads


def version_1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": f"{quota}\n", f"{folder}/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        (None, {}, 8),
        ("0::/", {"cpu.max": "max 100000\n"}, 8),
        ("0::/", {"cpu.max": "250000 100000\n"}, 3),
        ("0::/", {"cpu.max": "1000 100000\n"}, 1),
        ("0::/", {"cpu.max": "6400000 100000\n"}, 8),
        ("0::/pod/a:b", {"pod/cpu.max": "20000 10000", "pod/a:b/cpu.max": "max 100000"}, 2),
        ("0::/pod/app", {"pod/cpu.max": "60000 10000", "pod/app/cpu.max": "4000 1000"}, 4),
        ("0::/pod/app", {"pod/other/cpu.max": "1000 1000"}, 8),
        ("5:cpuset:/\n4:cpu,cpuacct:/docker/f0\n0::/", version_1("cpu,cpuacct", 200000), 2),
        ("4:cpu:/job", version_1("cpu", -1) | version_1("cpu/job", 500000), 5),
        ("4:cpu:/", version_1("cpu", -1), 8),
    ],
)
def test_the_default_thread_count_keeps_to_a_quota(tmp_path, monkeypatch, groups, files, expected):
    for name, text in (files | ({"own": groups + "\n"} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(cores, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(cores, "CGROUP_MOUNTS", tmp_path)
    monkeypatch.setattr(cores, "_quotas", cores._quotas.__wrapped__)
    assert (usable_threads(None), usable_threads(7)) == (expected, 7)
