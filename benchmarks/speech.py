"""Generated speech: classes that differ only in their words, and hours with planted phrases.

    python -m benchmarks.speech make DATA OUT      # needs: pip install piper-tts
    video-rtm evaluate OUT/classes --config speech
    python -m benchmarks.speech find OUT/long/mixed.wav --workdir WORK

DATA holds `ucf10`, whose marching bands are the music, and `esc10`, which is the noise. `find` searches one of the
hours for each phrase. With an empty WORK, its first search gives the time and the memory that transcribing takes.
"""

import argparse
import csv
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
import tomllib
from functools import cache
from pathlib import Path

import av
import numpy as np
from scipy.io import wavfile
from scipy.signal import resample_poly

RATE = 16_000
SENTENCES = tomllib.loads(Path(__file__).with_name("sentences.toml").read_text("utf-8"))
VOICES = {"train": ["bryce", "kristin", "ljspeech"], "test": ["john", "norman"]}
ASIDES = {
    "train": ["Well, here we are.", "Is the camera on?", "Come a bit closer, please."],
    "test": ["I can hardly believe it.", "Look over there.", "That is really something."],
}
PHRASES = ["happy birthday", "I love you", "look at the camera", "merry Christmas", "dinner is ready"]
PHRASES += ["good morning everyone"]
HOURS = {
    "mixed": ["talk", "talk music", "talk noise", "music", "noise", "music", "noise"],
    "talk": ["talk"],
    "none": ["music", "noise"],
}
rng = random.Random(0)


@cache
def voice_of(name):
    from huggingface_hub import hf_hub_download
    from piper_tts import PiperVoice

    file = f"en/en_US/{name}/medium/en_US-{name}-medium.onnx"
    return PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", file + suffix) for suffix in ("", ".json")))


@cache
def say(voice, text):
    samples = np.concatenate([chunk.audio_float_array for chunk in voice_of(voice).synthesize(text)])
    return 0.7 * resample_poly(samples, RATE, 22_050)


def sentences_of(name, side):
    return SENTENCES[name][:10] if side == "train" else SENTENCES[name][10:]


def load(path):
    with av.open(path) as media:
        resampler = av.AudioResampler("flt", "mono", RATE)
        frames = media.decode(audio=0) if media.streams.audio else ()
        return np.concatenate([[], *(part.to_ndarray()[0] for frame in frames for part in resampler.resample(frame))])


def save(path, samples):
    path.parent.mkdir(parents=True, exist_ok=True)
    wavfile.write(path, RATE, (32_767 * samples.clip(-1, 1)).astype("<i2"))


def make_classes(out):
    hiss = np.random.default_rng(0)
    for name in SENTENCES:
        for side, count in (("train", 5), ("test", 10)):
            for index in range(count):
                texts = [*rng.sample(sentences_of(name, side), 3), rng.choice(ASIDES[side])]
                rng.shuffle(texts)
                voice = VOICES[side][index % len(VOICES[side])]
                samples = np.concatenate([np.pad(say(voice, text), (0, rng.randint(2000, 9000))) for text in texts])
                save(out / side / name / f"{index}.wav", samples + hiss.normal(0, 0.003, len(samples)))


def talk(seconds, start, planted):
    """One voice's sentences, and among them phrases, whose times are noted."""
    side, parts, length = rng.choice(list(VOICES)), [], 0
    texts = [text for name in SENTENCES for text in sentences_of(name, side)]
    texts = [text for text in texts if "appy birthday" not in text and "love you" not in text]
    voice = rng.choice(VOICES[side])
    while length < seconds * RATE:
        phrase = rng.choice(PHRASES) if rng.random() < 0.15 else None
        samples = say(voice, f"{phrase}." if phrase else rng.choice(texts))
        if phrase:
            planted.append((phrase, start + (length + int(np.argmax(abs(samples) > 0.02))) / RATE))
        parts.append(np.pad(samples, (0, rng.randint(1500, 6000))))
        length += len(parts[-1])
    return np.concatenate(parts)


def make_hour(path, kinds, sounds):
    def fill(kind, length):
        parts = []
        while sum(map(len, parts)) < length:
            parts.append(rng.choice(sounds[kind]))
        return np.concatenate(parts)[:length]

    parts, planted = [], []
    while (start := sum(map(len, parts)) / RATE) < 3600:
        (kind, _, behind), seconds = rng.choice(kinds).partition(" "), rng.randint(15, 45)
        samples = talk(seconds, start, planted) if kind == "talk" else fill(kind, seconds * RATE) / 2
        if behind:  # 10 dB below the voice
            samples += (other := fill(behind, len(samples))) * samples.std() / other.std() / 10**0.5
        parts.append(samples)
    save(path, np.concatenate(parts))
    path.with_suffix(".json").write_text(json.dumps(planted))


def make(data, out):
    make_classes(out / "classes")
    files = {"music": data.glob("ucf10/BandMarching/*"), "noise": data.glob("esc10/*/*")}
    sounds = {kind: list(map(load, sorted(paths))) for kind, paths in files.items()}
    for name, kinds in HOURS.items():
        make_hour(out / "long" / f"{name}.wav", kinds, sounds)


def find(hour, flags):
    planted, errors, false = json.loads(hour.with_suffix(".json").read_text()), [], 0
    for phrase in PHRASES if planted else PHRASES[:1]:
        with tempfile.TemporaryDirectory() as out:
            began, program = time.perf_counter(), Path(sys.executable).with_name("video-rtm")
            words = [program, "search", hour, "--said", phrase, "--output-dir", out, *flags]
            subprocess.run(words, check=True, capture_output=True)
            used = resource.getrusage(resource.RUSAGE_CHILDREN)
            print(f"{phrase}: {time.perf_counter() - began:.0f} s; so far {used.ru_utime + used.ru_stime:.0f} CPU s")
            with Path(out, "matches.csv").open(encoding="utf-8", newline="") as table:
                found = [float(row["start"]) for row in csv.DictReader(table)]
        times = [at for text, at in planted if text == phrase]
        errors += [min((abs(start - at) for start in found), default=np.inf) for at in times]
        false += sum(all(abs(start - at) > 1 for at in times) for start in found)
    print(f"Found {sum(error <= 1 for error in errors)} of {len(errors)} within 1 s, and {false} elsewhere")
    print(f"The largest process took {used.ru_maxrss / 1024:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["make", "find"])
    parser.add_argument("paths", type=Path, nargs="+")
    arguments, flags = parser.parse_known_args()
    if arguments.job == "make":
        make(*arguments.paths)
    else:
        find(*arguments.paths, flags)


if __name__ == "__main__":
    main()
