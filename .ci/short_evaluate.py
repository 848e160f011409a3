"""A short Evaluate of a CSV manifest with every default modality, to show that the installed versions work."""

from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support import SMALL_SETTINGS, luigi, read_counts, read_json, write_clip

with TemporaryDirectory() as name:
    root = Path(name)
    rows = [
        f"{write_clip(root / f'{kind}-{take}.mp4', kind, seed=10 * kind + take).name},{label}\n"
        for kind, label in enumerate(("café", "parade"))
        for take in range(5)
    ]
    (root / "labels.csv").write_text("path,label\n" + "".join(rows), encoding="utf-8")
    (root / "settings.toml").write_text(SMALL_SETTINGS)
    flags = {"collection": root / "labels.csv", "config": root / "settings.toml", "workdir": root / "work"}
    print(luigi("Evaluate", output_dir=root / "results", jobs=1, **flags).stdout)

    metrics, counts = read_json(root / "results/metrics.json"), read_counts(root / "results/bow.h5")
    assert metrics["classes"] == ["café", "parade"], metrics["classes"]
    assert metrics["accuracy"] >= 0.75, metrics["accuracy"]
    assert len(counts) == len(rows), metrics["skipped"]
    assert all(video[modality].any() for video in counts.values() for modality in ("sift", "stip", "mfcc"))
