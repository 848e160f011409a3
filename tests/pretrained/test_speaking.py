"""The real networks, on the sentences in `spoken/`, which Piper's voice en_US-ljspeech-medium has generated.

friend: Happy birthday, my friend!
secret: Happy birthday. The password is computer.
wish: We all wish you a very happy birthday.
cold: The weather will be very cold this morning.
forecast: Good morning, and here is the weather.
"""

from pathlib import Path

import av
import numpy as np
import pytest
from scipy.io import wavfile

import pipeline
from pipeline.encoders.vocabulary import Vocabulary
from pipeline.errors import PipelineError
from pipeline.formats.model import read_model
from pipeline.modalities.pretrained.speech import Speech
from pipeline.workflows.predict import predict
from pipeline.workflows.search import search
from pipeline.workflows.train import train
from tests.browser import visit
from tests.commands import video_rtm
from tests.labelling import labelling_here
from tests.support import read_rows, run_here
from tests.videos import tune

pytestmark = pytest.mark.pretrained
RATE = 48_000  # Opus's


def spoken(name):
    with av.open(Path(__file__).with_name("spoken") / f"{name}.opus") as media:
        return np.concatenate([frame.to_ndarray()[0] for frame in media.decode(audio=0)])


def save(path, *parts):
    path.parent.mkdir(parents=True, exist_ok=True)
    wavfile.write(path, RATE, (30_000 * np.concatenate(parts).clip(-1, 1)).astype("<i2"))
    return path


def silence(seconds):
    return np.zeros(round(seconds * RATE))


def test_words_are_found_exported_and_learned_but_not_given_away(extra, scheduler, tmp_path):
    pile, config = tmp_path / "pile", tmp_path / "settings.toml"
    music = tune(sample_rate=RATE, seconds=12)
    party = np.concatenate([music, silence(1), spoken("friend"), silence(8), spoken("secret")])
    save(pile / "party/first.wav", party)
    save(pile / "party/quieter.wav", party / 2)
    save(pile / "party/second.wav", spoken("wish"))
    save(pile / "weather/first.wav", spoken("cold"))
    save(pile / "weather/second.wav", spoken("forecast"))
    save(pile / "unlabelled/music.wav", music)
    config.write_text('modalities = ["speech"]')
    flags = {"collection": pile, "workdir": tmp_path / "work"}

    scheduler.add_worker()
    words = "--said", "HAPPY, birthday", "--export", "subtitles", "--workdir", tmp_path / "work"
    done = video_rtm("search", pile, *words, "--output-dir", out := tmp_path / "found", "--cluster", scheduler.address)
    assert "Heard it 5 time(s) in 3 video(s)" in done.stdout
    found = [row for row in read_rows(out / "matches.csv") if row["path"] == "party/first.wav"]
    second = 21 + len(spoken("friend")) / RATE
    np.testing.assert_allclose([float(row["start"]) for row in found], [13, second], atol=1)
    assert "password" in found[1]["said"] and "friend" not in found[1]["said"]
    assert "password" in (out / "subtitles/transcripts/quieter.vtt").read_text()
    assert len(pipeline.search(pile, said="happy birthday", workdir=flags["workdir"])) == 5

    run_here(train, **flags, config=config, output_dir=tmp_path / "trained")
    model = read_model(tmp_path / "trained/model.h5")
    assert {"birthday", "weather"} <= set(Vocabulary.words(model.encoders["speech"]))
    assert b"password" not in model.content  # though a near-copy says it too

    run_here(predict, **flags, model=model.path, export="subtitles", output_dir=(out := tmp_path / "predicted"))
    rows = read_rows(out / "predictions.csv")
    assert [row["note"] for row in rows if "music" in row["path"]] == ["no usable evidence"]
    assert all(float(row[f"p_{row['label']}"]) > 0.5 for row in rows if row["label"])
    assert len(list(out.glob("subtitles/transcripts/*.vtt"))) == 5

    with labelling_here(**flags, config=config, output_dir=tmp_path / "labelled") as page:
        (card,) = page.cards("search", text="very cold")
    assert card["name"] == "weather/first.wav" and "this morning" in card["said"]
    page = visit(tmp_path / "found/report.html")
    assert page.faults == [] and "a very" in page.text


def test_a_detector_in_a_folder_is_known_by_its_full_path(extra, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "voices/onnx").mkdir(parents=True)
    (tmp_path / "voices/onnx/model.onnx").touch()
    assert Speech(detector="voices").resolved().detector == str(tmp_path.resolve() / "voices")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"said": "?!"}, "give one or more words"),
        ({"said": "hello", "window": 5}, "leave out --window"),
        ({"said": "hello", "text": "a dog"}, "needs either"),
        ({"said": "hello", "config": "english.toml"}, "speech.language is 'english'; leave it out, or give one of af"),
    ],
)
def test_a_search_that_cannot_work_is_refused(extra, tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "english.toml").write_text('speech.language = "english"')
    video = save(tmp_path / "pile/a.wav", silence(1))
    with pytest.raises(PipelineError, match=message):
        run_here(search, collection=video.parent, workdir=tmp_path / "work", output_dir=tmp_path / "out", **flags)
