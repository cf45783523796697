import ast
from pathlib import Path

from fastlogreg.options import FIELDS, flag_of

ROOT = Path(__file__).parent.parent
LAYERS = [
    {"errors", "limits", "__version__"},
    {"options", "runtime", "jit"},
    {"io"},
    {"features"},
    {"models"},
    {"optim"},
    {"state"},
    {"persistence"},
    {"scoring", "training"},
    {"inspection", "sharding"},
    {"distributed", "viz"},
    {"dispatch"},
    {"commands"},
    {"estimators", "cli"},
    {"functions", "plot", "__init__", "__main__"},
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}
WHOLE_PRODUCT = {
    "test_docs.py",
    "test_faults.py",
    "test_layout.py",
    "test_real_files.py",
    "persistence/test_saved_models.py",
}


def test_imports_point_one_way():
    for path in (ROOT / "fastlogreg").rglob("*.py"):
        own = path.relative_to(ROOT).with_suffix("").parts[1]
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("fastlogreg"):
                for name in node.module.split(".")[1:2] or [alias.name for alias in node.names]:
                    assert DEPTH[name] <= DEPTH[own], f"{path} imports {name}"


def test_every_option_is_documented():
    page = (ROOT / "docs" / "options.md").read_text(encoding="utf-8")
    assert [name for name in FIELDS if f"| `{name}` | `{flag_of(name)}" not in page] == []


def test_tests_mirror_the_source():
    source, tests = ROOT / "fastlogreg", ROOT / "tests"
    mirrors = {
        path.with_name(f"test_{path.name}").relative_to(source) for path in source.rglob("*.py")
    }
    found = {path.relative_to(tests) for path in tests.rglob("test_*.py")}
    assert {path.as_posix() for path in found - mirrors} == WHOLE_PRODUCT
