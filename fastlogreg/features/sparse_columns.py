"""The columns of Vowpal Wabbit's and libffm's text, whose roles the format itself gives."""

from dataclasses import replace

from fastlogreg.errors import quoted
from fastlogreg.features.cells.columns import Column
from fastlogreg.features.cells.spelling import Spelling
from fastlogreg.io.table import Table
from fastlogreg.options import Settings
from fastlogreg.runtime.reporter import Reporter


def own_features(table: Table, reporter: Reporter) -> dict[str, Column]:
    """Each namespace or field as a weighted list; none for any other kind of table."""
    if not (layout := table.sparse_layout):
        return {}
    for name in layout.unseen:
        reporter.warn(f"the first lines of {table.name} have no {quoted(name)}; check its spelling")
    spelling = Spelling(namespace=layout.has_namespaces)
    return {
        name: Column(name, "weighted", format=" ", mark=":", spelling=spelling)
        for name in table.header.names
        if name not in (*layout.leading, *table.partitions)
    }


def with_all_pairs(settings: Settings, table: Table) -> Settings:
    """The settings with `--cross all` covering a sparse format's columns, which are lists."""
    if not (table.sparse_layout and settings.crosses):
        return settings
    crosses = [["*", "*"] if cross == "all" else cross for cross in settings.crosses]
    return replace(settings, crosses=crosses)
