import io
import os
import tarfile

import pytest
from baton_grid import BatonError
from baton_grid._download import staged
from baton_grid._unpacking import unpack


def archive_of(entries):
    """By name, the fields of each header."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, fields in entries.items():
            header = tarfile.TarInfo(name)
            for field, value in fields.items():
                setattr(header, field, value)
            archive.addfile(header, io.BytesIO(bytes(header.size)))
    return buffer.getvalue()


def link(target, kind=tarfile.SYMTYPE):
    return {"type": kind, "linkname": str(target)}


@pytest.mark.parametrize("path", ["../escaped", "a/../../escaped", "ABSOLUTE/escaped"])
def test_refuses_a_path_that_leads_outside(path, tmp_path):
    with pytest.raises(BatonError, match="no name for a file in a folder"):
        unpack([archive_of({path.replace("ABSOLUTE", str(tmp_path)): {}})], str(tmp_path / "out"))
    assert os.listdir(tmp_path) == ["out"]


def test_writes_nothing_through_a_link_and_makes_no_hard_link(tmp_path):
    unpack([archive_of({"door": link(tmp_path), "door/escaped": {}})], str(tmp_path / "out"))
    assert os.listdir(tmp_path) == ["out"]
    with pytest.raises(BatonError, match="no checkpoint holds"):
        unpack([archive_of({"hard": link("../x", tarfile.LNKTYPE)})], str(tmp_path / "other"))


def test_leaves_out_links_that_lead_outside_also_by_way_of_another(tmp_path, caplog):
    targets = {"a/up": "..", "a/around": "../a/../a/x", "absolute": tmp_path, "above": "../x", "indirect": "a/up/.."}
    unpack([archive_of({name: link(target) for name, target in targets.items()})], str(tmp_path / "out"))
    assert (os.listdir(tmp_path / "out"), sorted(os.listdir(tmp_path / "out/a"))) == (["a"], ["around", "up"])
    assert [record.args[0] for record in caplog.records] == ["absolute", "above", "indirect"]


def test_keeps_a_file_executable_and_a_read_only_folder_removable(tmp_path):
    entries = {"bin/run": {"mode": 0o4700}, "bin": {"mode": 0o500, "type": tarfile.DIRTYPE}}
    unpack([archive_of(entries)], str(tmp_path / "out"))
    assert [(tmp_path / "out" / path).stat().st_mode & 0o7777 for path in entries] == [0o700, 0o700]


@pytest.mark.parametrize("damage", [lambda data: data[:200], lambda data: data[:-4], lambda data: data[:-8] + bytes(8)])
def test_an_archive_with_a_wrong_or_missing_end_is_damaged(damage, tmp_path):
    with pytest.raises(BatonError, match="download is damaged"):
        unpack([damage(archive_of({"weights": {"size": 2**20}}))], str(tmp_path / "out"))


def test_overwriting_replaces_a_link_but_never_a_folder(tmp_path):
    out, elsewhere = tmp_path / "out", tmp_path / "elsewhere"
    (out / "kept").mkdir(parents=True)
    elsewhere.mkdir()
    (out / "door").symlink_to(elsewhere)
    with pytest.raises(IsADirectoryError), staged(str(out)) as partial:
        unpack([archive_of({"a": {}, "kept": {}, "z": {}})], partial)
    assert sorted(os.listdir(out)) == ["door", "kept"]
    with staged(str(out)) as partial:
        unpack([archive_of({"door/file": {}})], partial)
    assert (os.listdir(out / "door"), os.listdir(elsewhere)) == (["file"], [])
