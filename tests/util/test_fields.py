import json
import os
import random
from pathlib import Path

import pytest

from cml_robot.errors import InputError
from cml_robot.util.fields import MAX_YAML_BYTES, Fields, load_yaml, read_bytes, read_yaml


def nested(first, later, count):
    return "\n".join(
        [f"a0: &a0 {first}", *(f"a{n + 1}: &a{n + 1} " + later.replace("@", f"*a{n}") for n in range(count))]
    )


def test_exponents_are_numbers():
    assert load_yaml("[1e-3, -2E2, e3]", "task") == [0.001, -200, "e3"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("obstacles: [1]\nobstacles: []", "line 2.*twice"),
        ("a: [", "not valid YAML"),
        ("a: 1\n---\nb: 2", "not valid YAML"),
        (b"a: \xff", "UTF-8"),
        ("a: !!python/name:len", "not valid YAML"),
        ("a: 1\nb: !!bool x", "line 2.*'x' is no bool"),
        ("a: !!timestamp x", "is no timestamp"),
        ("a: 2024-13-45", "is no timestamp"),
        ("a: !!int [1]", "expected a scalar"),
        ("a: !!float ''", "is no float"),
        ("a: 0x" + "f" * 5000, "more than 100 digits"),
        ("a: " + "9" * 100_000, "more than 100 digits"),
        (r'a: "\ud800"', "lone surrogate"),
        (r'a: "\UFFFFFFFF"', "not valid YAML"),
        ("a: \ud800", "not valid YAML"),
        ("a: &a [*a]", "inside its own anchor"),
        ("[" * 100_000, "nested more than 64"),
        (nested("[1]", "[@]", 70), "nested more than 64"),
        (nested("[1, 1]", "[@, @, @, @]", 30), "aliases repeat"),
        (nested("{b: 1}", "{<<: [@, @, @, @]}", 30), "aliases repeat"),
        (nested("x" * 10_000, "[@, @, @, @]", 5), "aliases repeat"),
    ],
    ids=lambda value: ascii(value[:24]),
)
def test_bad_yaml_names_the_file(text, message):
    with pytest.raises(InputError, match=f"task.yaml.*{message}"):
        load_yaml(text, "task.yaml")


def test_no_key_is_passed_over_in_silence():
    with pytest.raises(InputError, match="did you mean 'obstacles'"):
        Fields({"obstacle": []}, "task", ["obstacles"])
    given = Fields({"a": None, "b": 3}, "task", "abc")
    assert (given.get("c", 7), given.sequence("c"), given["b"]) == (7, [], 3)
    for read, key, message in [
        (given.sequence, "a", "has no value"),
        (given.sequence, "b", "must be a list"),
        (given.mapping, "b", "names with values"),
        (given.__getitem__, "c", "is missing"),
    ]:
        with pytest.raises(InputError, match=message):
            read(key)


def test_a_folder_is_no_file(tmp_path):
    with pytest.raises(InputError, match="cannot be read"):
        read_bytes(tmp_path)


def test_anchors_and_merge_keys_work():
    text = "deep: [[&b {<<: &a {x: 1, y: 2}, y: 3}]]\nc: {<<: *b, z: *a}"
    assert load_yaml(text, "task")["c"] == {"x": 1, "y": 3, "z": {"x": 1, "y": 2}}


def test_json_escapes_give_whole_characters():
    names = ["\U0001f37a", "\ufeffa"]
    assert load_yaml(json.dumps(names), "task") == names


def test_any_text_gives_a_printable_value_or_an_input_error():
    tags = [
        "bool",
        "int",
        "float",
        "null",
        "str",
        "binary",
        "timestamp",
        "set",
        "omap",
        "pairs",
        "seq",
        "map",
        "merge",
        "value",
    ]
    words = [f"!!{tag} " for tag in tags] + ["&a ", "*a ", "<<: ", "a: ", "? ", "- ", "\n", ", ", *"[]{}=x1"]
    words += ["''", "0x", "0b_", "1:2", ".", r'"\udc00"', "2024-01-01", "%YAML 1.1\n", "---\n"]
    rng = random.Random(0)
    values = 0
    for _ in range(3000):
        try:
            outcome = load_yaml("".join(rng.choices(words, k=rng.randint(1, 6))), "task")
            values += 1
        except InputError as error:
            outcome = error
        assert str(outcome).encode().decode() == str(outcome)
    assert 300 < values < 2700


def test_a_large_file_is_refused(tmp_path):
    for name, read in [("task.YML", read_bytes), ("task.txt", read_yaml)]:
        with open(tmp_path / name, "wb") as file:
            file.truncate(MAX_YAML_BYTES + 1)
        with pytest.raises(InputError, match=f"{name}: larger than 16 MiB"):
            read(tmp_path / name)
    (tmp_path / "small").write_bytes(b"1234")
    assert read_bytes(tmp_path / "small", limit=4) == b"1234"
    with pytest.raises(InputError, match="larger than 3 bytes"):
        read_bytes(tmp_path / "small", limit=3)


def test_what_has_no_end_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path, message in [(tmp_path / "pipe", "nothing writes"), ("/dev/zero", "regular"), ("a\0", "null")]:
        with pytest.raises(InputError, match=message):
            read_bytes(Path(path))


def test_a_pipe_is_read_up_to_the_limit():
    def piped(data):
        reading, writing = os.pipe()
        os.write(writing, data)
        os.close(writing)
        with open(reading):
            return read_bytes(Path(f"/dev/fd/{reading}"), limit=4)

    assert piped(b"1234") == b"1234"
    with pytest.raises(InputError, match="larger than 4 bytes"):
        piped(b"12345")
