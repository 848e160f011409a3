"""`Retrain` never trades a good model for a worse one."""

import json
import shutil

from pipeline.formats.label_file import LabelFile
from pipeline.formats.model import read_model
from pipeline.stages import codebook
from pipeline.stages.codebook import sample_descriptors
from pipeline.workflows.retrain import retrain, roll_back
from tests.sounds import SETTINGS
from tests.support import luigi, read_json, run_here


def retrain_here(sounds, **flags):
    return run_here(retrain, **sounds.flags | {"jobs": 1, "registry": sounds.registry} | flags)


def verdict(sounds, status=0, **flags):
    outcome = retrain_here(sounds, **flags)
    assert outcome.exit_status == status, outcome
    return outcome.lines[0]


def mislabel(sounds, count):
    """Swap some training sounds of two classes, so that the held-out labels stay true."""
    record = read_json(sounds.registry / "versions/0001/record.json")
    for source, target in ("bouncing", "orbiting"), ("orbiting", "bouncing"):
        trained = [video["path"] for video in record["videos"] if (video["label"], video["split"]) == (source, "train")]
        for path in (sounds.collection / name for name in trained[:count]):
            path.rename(sounds.collection / target / path.name)


def test_a_lost_class_or_many_lost_videos_stop_every_run_until_that_is_accepted(sounds):
    away = (sounds.collection / "pulsing").rename(sounds.root / "away")
    (sounds.collection / "pulsing").mkdir()
    for _ in range(2):
        assert "no video is left to train on of 'pulsing'" in sounds.retrain(status=7).stdout
    assert (sounds.current(), sounds.outcomes()) == (1, ["promoted", "refused", "refused"])
    sounds.retrain(accept_loss=True)
    assert sounds.current() == 2

    away.replace(sounds.collection / "pulsing")
    verdict(sounds)
    assert sounds.current() == 3
    for path in sorted(sounds.collection.glob("*/*.wav"))[::3]:
        path.unlink()
    assert "only 24 labelled videos are left of 36" in verdict(sounds, status=7)


def test_a_candidate_must_match_the_best_earlier_model_and_not_only_the_current(sounds):
    mislabel(sounds, 99)
    sounds.flags["config"].write_text(SETTINGS + "margin = 1\nsignificance = 0.99")
    verdict(sounds)
    assert sounds.current() == 2
    sounds.flags["config"].write_text(SETTINGS + "significance = 0.99")
    assert "worse than version 1" in verdict(sounds, status=3)
    shutil.rmtree(sounds.model(1).parent)
    sounds.add(2, range(100, 104))  # some are trained on, which makes it another model
    assert "worse than version 1" in verdict(sounds, status=5)
    assert sounds.current() == 2


def test_a_version_number_is_never_used_twice(sounds):
    sounds.add(0, [100])
    verdict(sounds)
    luigi("Rollback", registry=sounds.registry, version=1)
    shutil.rmtree(sounds.model(2).parent)
    mislabel(sounds, 99)
    assert "Version 3 rejected" in verdict(sounds, status=3)
    assert "has no model of version 2" in luigi("Rollback", registry=sounds.registry, status=1).stderr
    assert sounds.current() == 1
    sounds.model(1).write_bytes(b"damaged")
    luigi("Rollback", registry=sounds.registry, version=3)
    assert sounds.current() == 3


def test_a_new_version_of_an_algorithm_trains_a_new_model(sounds):
    raised = "from pipeline.stages import fit; fit.MODEL_VERSION += 1\n"
    assert "Version 2 promoted" in sounds.retrain(env=sounds.starting_with(raised)).stdout
    raised += "from pipeline.modalities.mfcc import Mfcc; Mfcc.version += 1"
    assert "Version 3 promoted" in sounds.retrain(env=sounds.starting_with(raised)).stdout
    assert "upgrade video-rtm" in sounds.retrain(status=1).stderr


def test_it_fails_for_as_long_as_there_is_no_current_model(sounds):
    mislabel(sounds, 99)
    shutil.rmtree(sounds.registry)
    for _ in range(2):
        assert "There is no current model" in sounds.retrain(status=3, workers=2).stdout


FULL_DISK = """
import errno, pathlib
real = pathlib.Path.open
def full(path, mode="r", *args, **kwargs):
    if mode[0] in "wx" and {name!r} in path.name:
        raise OSError(errno.ENOSPC, "No space left on device")
    return real(path, mode, *args, **kwargs)
pathlib.Path.open = full
"""


def test_a_full_disk_is_named_and_the_history_tells_what_happened(sounds):
    sounds.add(0, [100])
    errors = sounds.retrain(status=1, env=sounds.starting_with(FULL_DISK.format(name="current.h5"))).stderr
    assert f"cannot write {sounds.registry}/current.h5: No space left" in errors
    assert (sounds.current(), sounds.outcomes()) == (1, ["promoted", "failed"])
    errors = sounds.retrain(status=1, env=sounds.starting_with(FULL_DISK.format(name="retrain.json"))).stderr
    assert "version 2 is now current, but then: cannot write" in errors
    assert (sounds.current(), sounds.outcomes()) == (2, ["promoted", "failed", "promoted"])


def test_only_rejected_models_that_were_never_current_are_deleted(sounds):
    mislabel(sounds, 99)
    for seed in range(3):
        sounds.flags["config"].write_text(f"seed = {seed}\n{SETTINGS}keep_rejected = 1")
        verdict(sounds, status=3)
        if seed == 0:
            for version in (2, None):
                run_here(roll_back, registry=sounds.registry, version=version, workdir=sounds.flags["workdir"])
    assert [sounds.model(version).exists() for version in (1, 2, 3, 4)] == [True, True, False, True]
    assert sounds.model(3).with_name("record.json").exists()


def held_out(sounds, version=1):
    videos = read_json(sounds.model(version).with_name("record.json"))["videos"]
    return [sounds.collection / video["path"] for video in videos if video["split"] == "test"]


def forget(file, *names):
    """Make it as an earlier release wrote it."""
    file.write_text(json.dumps({name: value for name, value in read_json(file).items() if name not in names}))


def test_a_rejected_model_gets_no_second_draw_until_the_rules_change(sounds, monkeypatch):
    mislabel(sounds, 99)
    shutil.rmtree(sounds.registry)
    assert "Version 1 rejected" in retrain_here(sounds).lines[0]
    forget(sounds.registry / "registry.json", "turned_down")
    forget(sounds.model(1).with_name("record.json"), "training")
    for path in held_out(sounds)[3:]:  # so few would let a first model through untested
        path.unlink()
    assert "Version 2 rejected: it is the same model as version 1" in retrain_here(sounds).lines[0]
    assert sounds.model(1).read_bytes() == sounds.model(2).read_bytes()

    shutil.rmtree(sounds.model(2).parent)
    held_out(sounds)[0].unlink()
    with monkeypatch.context() as upgrade:  # of a library, which moves the last digits
        upgrade.setattr(codebook, "releases", lambda *_: {"numpy": "99"})
        upgrade.setattr(codebook, "sample_descriptors", lambda *given: sample_descriptors(*given) * 1.001)
        assert "Version 3 rejected: it is the same model as version 2" in retrain_here(sounds).lines[0]
    assert sounds.model(1).read_bytes() != sounds.model(3).read_bytes()

    sounds.flags["config"].write_text(SETTINGS + "min_held_out = 9")
    assert "Version 4 promoted" in retrain_here(sounds).lines[0]


def test_a_rollback_holds_against_the_same_model_until_that_is_chosen(sounds):
    sounds.add(0, range(100, 104))
    retrain_here(sounds)
    run_here(roll_back, registry=sounds.registry, workdir=sounds.root)
    held_out(sounds, 2)[0].unlink()
    assert "same model as version 2" in retrain_here(sounds).lines[0]
    run_here(roll_back, registry=sounds.registry, workdir=sounds.root, version=2)
    held_out(sounds, 2)[1].unlink()
    assert "Version 4 promoted" in retrain_here(sounds).lines[0]


def test_videos_that_older_links_held_out_are_drawn_again(sounds):
    by_lot, record = held_out(sounds), read_json(file := sounds.model(1).with_name("record.json"))
    file.write_text(json.dumps(record | {"videos": [video | {"split": "test"} for video in record["videos"]]}))
    forget(file, "links_version")
    sounds.add(0, [100])
    retrain_here(sounds)
    assert [path for path in held_out(sounds, 2) if path.stem != "100"] == by_lot


def test_allowing_tags_loses_no_class(sounds):
    shutil.rmtree(sounds.registry)
    rows = [f"{path},{path.parent.name.replace('pulsing', 'Other')}" for path in sounds.collection.glob("*/*.wav")]
    (labels := sounds.root / "labels.csv").write_text("\n".join(["path,label", *rows]))
    retrain_here(sounds, collection=labels)
    LabelFile(labels).allow_tags()
    said = retrain_here(sounds, collection=labels).lines[0]
    assert said.startswith("Version 2 promoted")
    assert "+0.0 " in said  # the earlier model's `other` is as right as no tag
    assert read_model(sounds.registry / "current.h5").has_tags

    labels.write_text("\n".join(line for line in labels.read_text().splitlines() if not line.endswith(",none")))
    assert retrain_here(sounds, collection=labels).exit_status == 7
