"""Runs the real `video-rtm` command."""

import sys
from pathlib import Path

from tests.launcher import launch

VIDEO_RTM = str(Path(sys.executable).with_name("video-rtm"))


def video_rtm(*words, cwd=None, status=0):
    done = launch([VIDEO_RTM, *map(str, words)], cwd)
    assert (done.returncode, "Traceback" in done.stderr) == (status, False), done.stdout + done.stderr
    return done
