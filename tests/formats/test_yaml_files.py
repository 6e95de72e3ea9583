import pytest
from hypothesis import given
from hypothesis import strategies as st

from stenope.capture.rig_file import read_rig_file
from stenope.formats.yaml_files import read_yaml, write_yaml
from stenope.model.errors import InputError

DOUBLING = "a0: &a0 {x: 1}\n" + "".join(
    f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(40)
)


def parse(folder, text):
    (folder / "a.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_yaml(folder / "a.yaml")


def test_scalars_mean_what_they_look_like(tmp_path):
    data = parse(tmp_path, "\ufeffserial: 0123\r\nkappa: 1e-3\r\nname: no\r\nat: 12:30\r\n").data
    assert data == {"serial": "0123", "kappa": 0.001, "name": "no", "at": "12:30"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3\n", "line 3: .*'a' is given twice"),
        ("a:\n\tb: 1\n", "line 2: .*not tabs"),
        ('a: "C:\\Users"', "with / or in single quotes"),
        pytest.param("a: " + "[" * 100_000, "nest(ed too deeply|ing depth)", id="deep"),
        ("a: &a [1, *a]", "more than 5,000,000 values"),
        pytest.param(DOUBLING, "more than 5,000,000 values", id="doubling"),
        ("", "no 'key: value' lines"),
        ("a: é".encode("utf-16"), "Save it again as UTF-8"),
        ("a: !!python/object/apply:os.getcwd []", "line 1: not valid YAML.*tolist"),
        ("a: 1\nb:\u00a02\nc: 3\n", "no-break space"),
        ("```yaml\na: 1\n```\n", "Delete the lines"),
    ],
)
def test_faults_name_their_line(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"a\.yaml.*{message}"):
        parse(tmp_path, text)


@pytest.mark.parametrize(("version", "message"), [("2", "Update Stenope"), ("v1", "whole number")])
def test_only_a_later_format_asks_for_an_update(tmp_path, version, message):
    with pytest.raises(InputError, match=message):
        parse(tmp_path, f"format_version: {version}").check_version(1)


@pytest.mark.parametrize("version", ['"1"', "'1.0'", "1.0", ""])
def test_a_rig_file_may_spell_its_version_otherwise(tmp_path, version):
    rig = f"format_version: {version}\nkind: array\ndriver: simulated\ncameras: [a]"
    assert read_rig_file(parse(tmp_path, rig).path).format_version == 1


_SCALARS = st.one_of(
    st.text("01e.:-+ noytrue~é"), st.integers(), st.floats(allow_nan=False, allow_infinity=False)
)


@given(st.lists(_SCALARS))
def test_what_is_written_reads_back(tmp_path_factory, values):
    path = tmp_path_factory.getbasetemp() / "round-trip.yaml"
    write_yaml(path, {"values": values})
    assert read_yaml(path).data == {"values": values}
