import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ktray.errors import UserError
from ktray.space.document import Document, shipped_spaces
from ktray.space.overrides import parse_overrides

TEXT = "# Größe\ndata: simulated\ntrain:\n  learning_rate: 1e-3\n"
CONTENT = {"data": "simulated", "train": {"learning_rate": 0.001}}


def read(tmp_path, content):
    path = tmp_path / "space.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Document.of(path)


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode(),
        codecs.BOM_UTF8 + TEXT.encode(),
        TEXT.encode("utf-16"),
        TEXT.encode("cp1252"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        TEXT.replace("  ", "\N{NO-BREAK SPACE}" * 2).encode(),
        TEXT.rstrip().encode(),
        f"---\n{TEXT}...\n".encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, content):
    assert read(tmp_path, content).content == CONTENT


def test_anchors_and_merges_work(tmp_path):
    document = read(tmp_path, "a: &base {x: 1, y: 2}\nb: {<<: *base, y: 3}\n")
    assert document.content["b"] == {"x": 1, "y": 3}


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))
MERGE_BOMB = "a0: &a0 {x: 1}\n" + "".join(
    f"a{n}: &a{n} {{<<: [{f'*a{n - 1}, ' * 9}]}}\n" for n in range(1, 9)
)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("seeds: [0]\ndata: a\nseeds: [1]\n", "line 3: seeds is repeated from line 1"),
        ("train:\n\tmax_epochs: 1\n", "line 2: YAML is indented with spaces"),
        ("seeds: [0, 1\ndata: a\n", "from line 1"),
        ("", "is empty"),
        ("student,skill,correct\n1,2,1\n", "not a search space"),
        ("a: !!python/object/apply:os.getcwd []", "line 1: could not determine a constructor"),
        ("a: &a [*a]", "nested more than"),
        pytest.param("[" * 5000, "nested more than", id="deep"),
        pytest.param(BOMB, "aliases are expanded", id="bomb"),
        pytest.param(MERGE_BOMB, "aliases are expanded", id="merge-bomb"),
        pytest.param("#" * 300_000, "too large", id="large"),
        (b"\x00\x01\x02", "space.yaml"),
    ],
)
def test_a_bad_file_gets_one_line_with_the_cause(tmp_path, text, cause):
    with pytest.raises(UserError, match=cause) as error:
        read(tmp_path, text)
    assert "\n" not in str(error.value)


@given(st.lists(st.sampled_from([*"a1:-[]{}&*!?|>'\"#%, \n\t", "!!int ", "!!set ", "<<", "2024-13-45"])))
def test_no_text_gives_a_traceback(tmp_path, pieces):
    try:
        assert isinstance(read(tmp_path, "".join(pieces)).content, dict)
    except UserError as error:
        assert "space.yaml" in str(error)


@pytest.mark.parametrize("name", ["pretrain", "pretrain.yaml", "search_spaces/pretrain.yaml"])
def test_shipped_spaces_are_found_from_anywhere_but_a_local_file_comes_first(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    assert Document.of(name).content == Document.of(shipped_spaces()["pretrain"]).content
    (tmp_path / "search_spaces").mkdir()
    (tmp_path / name).write_text(TEXT)
    assert Document.of(name).content == CONTENT


def test_a_misspelt_name_gets_the_nearest(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match="did you mean 'pretrain'"):
        Document.of("pretrian")


def test_overrides_are_yaml():
    given = ["a=1e-3", "b=[1, 2]", "c=x=y", "d=null", "e=1", "e=2"]
    assert parse_overrides(given) == {"a": 0.001, "b": [1, 2], "c": "x=y", "d": None, "e": 2}
    assert parse_overrides(["data.skill_separator=|"], ["student=7"]) == {
        "data.columns.student": "7",
        "data.skill_separator": "|",
    }
    with pytest.raises(UserError, match="write KEY=VALUE"):
        parse_overrides(["train.max_epochs"])


def test_join_keys_on_the_command_line_are_text_as_typed():
    given = {"2019": "2019", "Q #1 = id: x": "Q #1 = id: x", "[no = id, Q #1 = 7]": ["no = id", "Q #1 = 7"]}
    for text, value in given.items():
        assert parse_overrides([f"data.join_on={text}"]) == {"data.join_on": value}
