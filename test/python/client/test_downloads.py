import hashlib
import os
import zipfile

import pytest
from baton_grid import ApiError, Baton, BatonError
from scripts import script

NAMES = ["a b/100% #1?.txt", "a b/größe\n", os.fsdecode(b"caf\xe9.txt"), "n" * 200]
# More than the client's socket holds, so that a cut comes before its end.
WEIGHTS_BYTES = 10 * 2**20


@pytest.fixture(scope="module")
def saved():
    body = f"""
os.mkdir("a b")
for name in {NAMES!a}:
    open(name, "wb").write(os.fsencode(name))
os.symlink({NAMES[0]!r}, "latest")
import hashlib
weights = os.urandom({WEIGHTS_BYTES})
open("weights", "wb").write(weights)
answer(hashlib.sha256(weights).hexdigest())
"""
    job = Baton().submit(**script(body))
    job.result()
    return job


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def test_a_download_that_is_cut_arrives_whole_with_names_of_any_bytes(saved, cluster, tmp_path):
    cuts = []

    def cut_once(progress):
        assert not (tmp_path / "out").exists()
        if not cuts:
            cuts.append(cluster.link("cut"))

    out = Baton(cluster.link_url()).job(saved.id).download(tmp_path / "out", progress=cut_once)
    assert os.listdir(tmp_path) == ["out"]
    assert [(out / name).read_bytes() for name in NAMES] == [os.fsencode(name) for name in NAMES]
    assert (os.readlink(out / "latest"), sha256(out / "weights")) == (NAMES[0], saved.result())


def test_an_interrupted_download_leaves_nothing(saved, tmp_path):
    def interrupt(progress):
        if progress.bytes > 2**20:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        saved.download(tmp_path / "out", progress=interrupt)
    with pytest.raises(KeyboardInterrupt):
        saved.download_file("weights", tmp_path, progress=interrupt)
    assert os.listdir(tmp_path) == []


def test_lists_and_reads_files_with_names_of_any_bytes(saved, monkeypatch):
    monkeypatch.setattr("baton_grid._job._FILES_PER_PAGE", 4)
    assert {file["path"] for file in saved.files()} == {*NAMES, "latest", "weights", "result.json"}
    assert [saved.read_file(name) for name in NAMES] == [os.fsencode(name) for name in NAMES]
    (checkpoint, *_) = saved.checkpoints()
    listed = saved.files([NAMES[2], "w*"], checkpoint=checkpoint["id"])
    assert [(file["path"], file["size"]) for file in listed] == [(NAMES[2], 8), ("weights", WEIGHTS_BYTES)]
    with pytest.raises(ApiError) as raised:
        saved.read_file("missing")
    assert raised.value.code == "file_not_found"
    with pytest.raises(ValueError, match="within the job's output"):
        saved.read_file("../request")
    with pytest.raises(ValueError, match="at least one glob"):
        saved.files([])


def test_one_file_goes_on_from_where_it_was_cut(saved, cluster, tmp_path):
    seen = []

    def cut_once(progress):
        seen.append(progress.bytes)
        if len(seen) == 1:
            cluster.link("cut")

    path = Baton(cluster.link_url()).job(saved.id).download_file("weights", tmp_path, progress=cut_once)
    assert (path, sha256(path)) == (tmp_path / "weights", saved.result())
    assert seen == sorted(set(seen)) and seen[-1] == WEIGHTS_BYTES


def test_downloads_some_files_and_overwrites_only_when_told_to(saved, tmp_path, capsys):
    (tmp_path / "result.json").write_text("mine")
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        saved.download(tmp_path, only="*.json")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        saved.download_file("result.json", tmp_path)
    with pytest.raises(NotADirectoryError):
        saved.download(tmp_path / "notes", overwrite=True)
    saved.download(tmp_path, only="*.json", overwrite=True)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "notes": "mine",
        "result.json": f'"{saved.result()}"',
    }
    with zipfile.ZipFile(saved.download(tmp_path / "some.zip", only=["*.json", "n*"], progress=True)) as archive:
        assert archive.namelist() == [NAMES[3], "result.json"]
    assert "downloading" in capsys.readouterr().err


def test_a_job_that_saved_nothing_makes_no_folder(baton, tmp_path):
    job = baton.submit(command=["true"])
    job.result()
    with pytest.raises(BatonError):
        job.download(tmp_path / "out")
    assert os.listdir(tmp_path) == []
