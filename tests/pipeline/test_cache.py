from pipeline.storage.archive import write_value
from pipeline.storage.cache import Cache, digests_in, entry_in
from pipeline.storage.files import key_of
from pipeline.workflows.clean import clean
from pipeline.workflows.running import Options, open_workspace


def test_files_are_spread_over_subfolders_and_found_again(tmp_path):
    folder, digests = Cache(tmp_path).folder("counts", key_of()), {key_of(number) for number in range(300)}
    assert digests_in(folder) == set()
    for digest in digests:
        write_value(entry_in(folder, digest), 0)
    assert max(len(list(shard.iterdir())) for shard in folder.iterdir()) < 10
    write_value(folder / f"{key_of('flat')}.npz", 0)
    assert digests_in(folder) == digests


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
