import pytest

from fastlogreg import DataError


def test_the_words_before_the_bar(read_every_way):
    heads = ["1 ", "1 2 3 a", "1 2 'b ", "-1 'c", "d:1,2", "", " 1\t0.5  ", "1 2", "'", "'e "]
    found = read_every_way("".join(f"{head}|f x\n" for head in heads).encode())
    assert found[0] == ["label", "importance", "base", "tag", "f", "(other)"]
    assert ["/".join(row[:4]) for row in found[1:]] == [
        "1///", "1/2/3/a", "1/2//b", "-1///c", "///d:1,2", "///", "1/0.5//", "1///2", "///", "///e",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("features", "cell"),
    [
        ("|a x y:2 \r", "x y:2"),
        ("|a:2 x|b", ":2 x"),
        ("|a x |b y |a z", "x z"),
        ("|a |a z", "z"),
        ("|a:2 x |a y |a:3 z", ":2 x :1 y :3 z"),
        ("|a :5 x :6", "0:5 x 1:6"),
        ("|a:2 :5 |a :6", ":2 0:5 :1 0:6"),
        ("|a url:http://x:8 c:red", "url:http://x:8:1 c:red"),
    ],
)
def test_a_namespace_is_one_cell(read_every_way, features, cell):
    names, first, row = read_every_way(f"1 |a w\n1 {features}\n".encode())
    assert (first[names.index("a")], row[names.index("a")]) == ("w", cell)


def test_every_namespace_has_a_column_of_its_own(read):
    names, row = read(b"1 t|a 1 |A 2 | 3 |tag 4 |Label 5 |(other) 6 |\xc3\xa9 8")
    assert dict(zip(names[3:], row[3:], strict=True)) == {
        "tag": "t", "a": "1", "A": "2", "(default)": "3", "|tag": "4", "|Label": "5",
        "|(other)": "6", "é": "8", "(other)": "",
    }  # fmt: skip


def test_late_namespaces_share_a_column_in_every_file(read, tmp_path):
    (tmp_path / "1.vw").write_text("1 |a x\n")
    (tmp_path / "2.vw").write_text("1 |b:2 x y:3 :4 | x |c\n-1 |a y |c x\n")
    found = read([tmp_path / "1.vw", tmp_path / "2.vw"])
    assert [row[4:] for row in found] == [
        ["a", "(other)"], ["x", ""], ["", ":2 b^x b^y:3 b^0:4 :1 ^x "], ["y", "c^x"],
    ]  # fmt: skip


def test_short_lines_of_many_namespaces_come_in_small_chunks(read, monkeypatch):
    monkeypatch.setattr("fastlogreg.io.chunk.CHUNK_CELLS", 100)
    text = b"".join(b"1 |n%d %d\n\n" % (row % 20, row) for row in range(50))
    assert ["".join(row[4:]) for row in read(text)[1:]] == list(map(str, range(50)))
    with pytest.raises(DataError, match="line 101: 'oops' has no"):
        read(text + b"oops\n")


@pytest.mark.parametrize(
    ("bad", "problem"),
    [
        ("1 a b", r"'1 a b' has no \|"),
        ("1 2 3 4 |a x", "is not a label, an importance, a base and a 'tag"),
        ("1 'my tag|a x", "is not a label"),
        ("1 |a:big x", r"'\|a:big' has a scale that is no number"),
        ("1 |a: x", "has a scale that is no number"),
        ("1 |a y at:12:30", "'at:12:30' has two values"),
        ("1 |a x\r-1 |a y", "carriage return"),
        ("1:0.5 2:1 |a x", "cost-sensitive"),
        ("1:2:0.4 |a x", "contextual-bandit"),
        ("1,2 |a x", "multi-label"),
    ],
)
def test_a_bad_line_is_named_or_skipped(read, bad, problem):
    text = ("1 |a x\n\n" * 40 + f"{bad}\n1 |a x").encode()
    with pytest.raises(DataError, match=rf"log.csv, line 81: .*{problem}"):
        read(text, block=64)
    with pytest.warns(UserWarning, match="1 bad row, the first at .*line 81"):
        found = read(text, block=64, on_bad_rows="skip")
    assert found[-1] == found[1] and not any(found[-2]) and len(found) == 43


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("1:0.5 2:1 'tag|f a\n2 3:0 |f b\n", "cost-sensitive labels"),
        ("1:2:0.4 | a\n", "contextual-bandit labels"),
        ("ca 1.5:2:0.4 | a\n", "contextual-bandit labels"),
        ("shared |u a\n0:1:0.5 |a b\n|a c\n\n", "multi-line examples with contextual-bandit"),
        ("ccb shared |u a\nccb action |a b\n", "multi-line examples"),
        ("1,2 | a\n3 | b\n2,3 | c\n", "multi-label rows"),
    ],
)
def test_other_types_of_label_are_refused_by_name(read, text, kind):
    with pytest.raises(DataError, match=f"these are Vowpal Wabbit's {kind}"):
        read(text.encode(), on_bad_rows="skip")
