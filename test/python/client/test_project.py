import io
import json
import os
import subprocess
import tarfile
from pathlib import Path

import pytest
from baton_grid._packing import gzipped, tar_chunks
from baton_grid._project.listing import list_project

# The TypeScript client runs the same cases, in test/unit/project-files.test.ts.
SHARED = json.loads((Path(__file__).parents[2] / "support/project-cases.json").read_bytes())


def make(root, files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if name.endswith("/"):
            path.mkdir()
        elif isinstance(content, str):
            path.write_bytes(content.encode())
        elif "link" in content:
            path.symlink_to(content["link"])
        elif "hex" in content:
            path.write_bytes(bytes.fromhex(content["hex"]))
        else:
            path.write_bytes(content["executable"].encode())
            path.chmod(0o755)


def packed(folder):
    project = list_project(str(folder))
    return b"".join(gzipped(tar_chunks(project.root, project.entries, follow_links=False)))


@pytest.mark.parametrize("case", SHARED["cases"], ids=lambda case: case["name"])
def test_sends_what_the_typescript_client_sends(case, tmp_path, monkeypatch):
    root, home = tmp_path / "root", tmp_path / "home"
    make(home, SHARED["git_home"])
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(home / "config"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    make(root, case["files"])
    for words in case.get("git", []):
        subprocess.run(["git", *words], cwd=root, check=True)
    make(root, case.get("later_files", {}))
    if case.get("without_git"):
        monkeypatch.setenv("PATH", str(home))

    project = list_project(str(root / case.get("folder", "")), case.get("output_dir", "output"))
    assert [entry.path for entry in project.entries] == case["sent"]
    assert {entry.path: entry.content.decode() for entry in project.entries if entry.content} == case.get("changed", {})
    if "unsent_paths" in case:
        assert project.unsent_paths() == case["unsent_paths"]


def test_a_project_that_is_too_large_is_refused_with_its_biggest_paths(tmp_path, monkeypatch):
    make(tmp_path, {"t.py": "x", "data/a": "x" * 600, "data/b": "x" * 300, "old.pt": "x" * 500, "output/a": "x" * 5000})
    monkeypatch.setenv("BATON_MAX_PROJECT_SIZE", "1KiB")
    with pytest.raises(ValueError, match=r"(?s)may hold 1 KiB.* 900 B  data/\n +500 B  old\.pt\n.*\.batonignore"):
        list_project(str(tmp_path))


def test_equal_files_pack_to_equal_bytes_and_keep_links_and_modes(tmp_path):
    long_name = "größe/" + "n" * 200
    files = {"run": {"executable": "#!/bin/sh\n"}, "main": {"link": "run"}, "empty/": "", long_name: "x"}
    make(tmp_path / "a", files)
    make(tmp_path / "b", files)
    os.utime(tmp_path / "b/run", (1, 1))
    assert packed(tmp_path / "a") == packed(tmp_path / "b")
    with tarfile.open(fileobj=io.BytesIO(packed(tmp_path / "a"))) as archive:
        assert archive.getnames() == ["empty", long_name, "main", "run"]
        assert (archive.getmember("run").mode, archive.getmember("main").linkname) == (0o755, "run")
