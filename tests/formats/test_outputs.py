import errno
import json

import pytest

from stenope.formats.files import atomic_path, to_json, write_text
from stenope.formats.outputs import check_output_file, output_folder
from stenope.model.errors import InputError


def tree(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*"))


def job(root, *names, stop=False, source="in", **options):
    with output_folder(root, command="test", inputs=[root.parent / source], **options) as out:
        for name in names:
            write_text(out.path(name), "ours")
        if not stop:
            out.finish({})
        return out


def test_a_failed_write_leaves_the_old_file_and_names_it(tmp_path):
    write_text(tmp_path / "a.txt", "old")
    with pytest.raises(OSError, match=r"a\.txt"), atomic_path(tmp_path / "a.txt") as partial:
        partial.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert tree(tmp_path) == ["a.txt"]
    assert (tmp_path / "a.txt").read_text() == "old"


def test_json_is_strict():
    assert json.loads(to_json({"a": float("nan"), "b": (1, float("inf"))})) == {
        "a": None,
        "b": [1, None],
    }


def test_overwrite_removes_only_what_an_earlier_run_wrote(tmp_path):
    out = tmp_path / "out"
    job(out, "views/old.txt", "depth/old.txt")
    (out / "views/mine.txt").write_text("mine")
    with pytest.raises(InputError, match="`overwrite`"):
        job(out, "views/new.txt")
    job(out, "views/new.txt", overwrite=True)
    assert tree(out) == ["run.json", "views", "views/mine.txt", "views/new.txt"]


def test_a_record_cannot_have_files_outside_its_folder_removed(tmp_path):
    job(tmp_path / "out")
    (tmp_path / "precious.txt").touch()
    record = json.loads((tmp_path / "out/run.json").read_text())
    record["files"] = ["../precious.txt", str(tmp_path / "precious.txt"), ".."]
    (tmp_path / "out/run.json").write_text(json.dumps(record))
    job(tmp_path / "out", overwrite=True)
    assert (tmp_path / "precious.txt").exists()


def test_a_job_that_made_nothing_leaves_everything_as_it_was(tmp_path):
    job(tmp_path / "out", "a.txt")
    before = tree(tmp_path)
    for root in (tmp_path / "out", tmp_path / "new/deep"):
        with output_folder(root, command="test", inputs=[], overwrite=True) as out:
            write_text(out.store / "half.txt", "")
    assert tree(tmp_path) == before


@pytest.mark.parametrize("source", ["out", "out/views", "."])
def test_output_and_input_never_overlap(tmp_path, source):
    with pytest.raises(InputError, match="overlap"):
        job(tmp_path / "out", source=source, overwrite=True)
    assert tree(tmp_path) == []


def test_two_runs_cannot_share_an_output(tmp_path):
    with output_folder(tmp_path / "out", command="test", inputs=[]):
        for _ in range(2):
            with pytest.raises(InputError, match="Another run"):
                job(tmp_path / "out", overwrite=True)


def test_only_the_same_job_resumes(tmp_path):
    out = tmp_path / "out"
    job(out, "a.txt", stop=True, fingerprint="one")
    assert job(out, "b.txt", stop=True, fingerprint="one").resumed
    with pytest.raises(InputError, match="`overwrite`"):
        job(out, source="other", fingerprint="two")
    assert not job(out, "c.txt", fingerprint="two").resumed
    assert tree(out) == ["c.txt", "run.json"]


def test_an_output_file_is_never_an_input(tmp_path):
    (tmp_path / "a.yaml").touch()
    check_output_file(tmp_path / "a.yaml", overwrite=True)
    with pytest.raises(InputError, match="`overwrite`"):
        check_output_file(tmp_path / "a.yaml")
    with pytest.raises(InputError, match="also an input"):
        check_output_file(tmp_path / "a.yaml", inputs=[tmp_path / "a.yaml"], overwrite=True)
