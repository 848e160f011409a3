"""How soon the labelling page shows the timeline of a 12-hour recording, in Chromium.

    python -m benchmarks.timeline WORKDIR

One recording is a fixed camera's, with an event every minute. The other is a sound, which is offered by its moments.
Each repeats a generated minute, and is small so that it is soon read. Run it twice, to time it on a quiet machine.
"""

import sys
import tempfile
import time
from pathlib import Path

import av

from benchmarks.measuring import print_table
from tests.browser import chromium, opened, press
from tests.cameras import crossing, film
from tests.labelling import labelling
from tests.support import SMALL_SETTINGS
from tests.videos import encode, tune

MINUTES = 12 * 60


def repeat(minute, path):
    with av.open(minute) as source, av.open(path, "w") as output:
        stream = output.add_stream_from_template(source.streams[0])
        for number in range(MINUTES):
            source.seek(0)
            for packet in source.demux(source.streams[0]):
                if packet.size and 0 <= packet.pts * packet.time_base < 60:
                    packet.pts = packet.dts = packet.pts + round(60 * number / packet.time_base)
                    packet.stream = stream
                    output.mux(packet)


def camera_minute(folder):
    frames = list(film(3, 60, [crossing(20, 2, size=0.3)], size=(96, 54)))[::2]
    return encode(folder / "minute.mp4", frames, rate=6, x264="bframes=0")


def sound_minute(folder):
    return encode(folder / "minute.m4a", None, tune(seconds=60, sample_rate=8000), sample_rate=8000)


def time_timeline(browser, flags):
    with tempfile.TemporaryDirectory() as out, labelling(wait=3600, output_dir=out, **flags) as server:
        server.add("wanted")
        for number, card in enumerate(server.cards()):
            server.give(card, ["wanted"][: number % 2])
        server.settled()
        with opened(browser, server) as page:
            start = time.perf_counter()
            press(page, "t")
            page.evaluate("new Promise(requestAnimationFrame)")
            seconds = time.perf_counter() - start
            assert page.locator("#track path").count() > 1
        return len(server.ask("timeline", id=0)["cards"]), f"{seconds:.2f}"


def main(workdir):
    workdir.mkdir(parents=True, exist_ok=True)
    rows = []
    for name, make, modality in (("camera.mp4", camera_minute, "sift"), ("sound.m4a", sound_minute, "mfcc")):
        if not (path := workdir / name).exists():
            repeat(make(workdir), path)
        (config := path.with_suffix(".toml")).write_text(f'modalities = ["{modality}"]{SMALL_SETTINGS}')
        with chromium() as browser:
            rows.append((name, *time_timeline(browser, {"collection": path, "workdir": workdir, "config": config})))
    print_table(("Recording", "Clips", "Seconds"), rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
