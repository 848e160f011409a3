import os
import subprocess
import sys
from pathlib import Path

from pipeline.storage.archive import write_value
from pipeline.storage.cache import Cache, digests_in, entry_in
from pipeline.storage.files import key_of
from pipeline.workflows.clean import clean
from pipeline.workflows.running import Options, open_workspace


def test_files_are_spread_over_subfolders_and_found_again(tmp_path):
    folder, digests = Cache(tmp_path).folder("counts", key_of()), {key_of(number) for number in range(300)}
    assert digests_in(folder, digests) == set()
    for digest in digests:
        write_value(entry_in(folder, digest), 0)
    assert max(len(list(shard.iterdir())) for shard in folder.iterdir()) < 10
    write_value(folder / f"{key_of('flat')}.npz", 0)
    assert digests_in(folder, {*digests, key_of("flat")}) == digests
    assert digests_in(folder, [key_of(0), key_of("absent")]) == {key_of(0)}


def test_clean_removes_unneeded_files_of_both_layouts_with_their_folders(tmp_path):
    cache, key = Cache(tmp_path), key_of()
    kept = cache.file("models", "ab" * 16)
    cache.record_use(key, tmp_path)
    flat = [cache.root / "models" / kept.name, cache.root / "counts" / key / kept.name]
    for file in kept, *flat, cache.file("models", "cd" * 16), entry_in(cache.folder("counts", key), key):
        write_value(file, 0)
    options = Options("Clean", workdir=tmp_path)
    clean(open_workspace(options), options)
    assert {path.name for path in cache.root.iterdir()} == {"locks", "models", "uses"}
    assert set(cache.root.glob("models/**/*")) == {cache.root / "models/ab", kept}


def write_models(workdir, count):
    """Oldest first, as other runs left them."""
    files = [Cache(workdir).file("models", key_of(number)) for number in range(count)]
    for number, file in enumerate(files):
        write_value(file, 0)
        os.utime(file, (number, number))
    return files


def test_trim_keeps_what_was_asked_for_the_newest_and_what_it_may_not_delete(tmp_path, monkeypatch):
    cache, files, unlink = Cache(tmp_path), write_models(tmp_path, 6), Path.unlink
    write_value(other_kind := Cache(tmp_path).file("codebooks", key_of()), 0)
    cache.file("models", files[0].stem)

    def unlink_or_refuse(file, **options):
        if file == files[3]:
            raise PermissionError
        unlink(file, **options)

    monkeypatch.setattr(Path, "unlink", unlink_or_refuse)
    cache.trim("models", keep=2)
    assert set(cache.all_files()) == {other_kind, files[0], *files[3:]}


RUN = """
import pathlib, sys
from pipeline.storage.cache import Cache
with Cache(pathlib.Path(sys.argv[1])).in_use():
    print(flush=True)
    input()
"""


def test_trim_does_nothing_until_the_run_of_another_process_is_killed(tmp_path):
    cache, pipes = Cache(tmp_path), dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with Cache(tmp_path).in_use(), cache.in_use():
        with subprocess.Popen([sys.executable, "-c", RUN, tmp_path], **pipes) as other:
            other.stdout.readline()
            files = write_models(tmp_path, 2)
            cache.trim("models", keep=0)
            assert set(cache.all_files()) == set(files)
            other.kill()
        cache.trim("models", keep=0)
    assert not list(cache.all_files())
