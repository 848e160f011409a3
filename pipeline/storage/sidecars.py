"""XMP sidecars with keywords, beside the videos, which is the only place where photo libraries look for them.

Each notes which task gave which keywords. It is ours only while it is exactly what that note would give.
"""

import html
import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pipeline.errors import PipelineError, cause_of, name_some
from pipeline.storage.files import write_bytes, write_errors
from pipeline.storage.lookup import exists, is_file, names_in
from pipeline.storage.text import escape

SUFFIX = ".xmp"
_LARGEST = 2**20  # bytes of one of ours
_NOTE = re.compile(r'rtm:keywords="([^"]*)"')
_PACKET = """\
<?xml version="1.0" encoding="UTF-8"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/" x:xmptk="video-rtm">
 <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
  <rdf:Description rdf:about=""
    xmlns:dc="http://purl.org/dc/elements/1.1/"
    xmlns:digiKam="http://www.digikam.org/ns/1.0/"
    xmlns:lr="http://ns.adobe.com/lightroom/1.0/"
    xmlns:rtm="urn:video-rtm:xmp/"
    rtm:keywords="{note}">
   <dc:subject><rdf:Bag>{items}</rdf:Bag></dc:subject>
   <digiKam:TagsList><rdf:Seq>{items}</rdf:Seq></digiKam:TagsList>
   <lr:hierarchicalSubject><rdf:Bag>{items}</rdf:Bag></lr:hierarchicalSubject>
  </rdf:Description>
 </rdf:RDF>
</x:xmpmeta>
"""
type _ByTask = dict[str, list[str]]


class Keywords(NamedTuple):
    found: Collection[str]
    asked: Collection[str] | None = None  # the only classes that were looked for; a task's other keywords stay


def sidecar(keywords: Iterable[str], by_task: _ByTask | None = None) -> bytes:
    items = "".join(f"<rdf:li>{html.escape(escape(name), quote=False)}</rdf:li>" for name in sorted(set(keywords)))
    return _PACKET.format(items=items, note=html.escape(json.dumps(by_task or {}, sort_keys=True))).encode()


def update_sidecars(task: str, videos: Mapping[Path, Keywords]) -> list[str]:
    """Gives warnings. A video with any sidecar of someone else's gets none, since ours could hide that one."""
    listings, kept, failures = dict[Path, dict[str, list[Path]]](), list[str](), dict[str, None]()
    for video, keywords in videos.items():
        try:
            if video.parent not in listings:
                listings[video.parent] = _by_stem(video.parent)
            if not _update(video, task, keywords, listings[video.parent]) and keywords.found:
                kept.append(video.name)
        except (OSError, PipelineError) as error:
            failures[cause_of(error)] = None
    warnings = [f"these have a sidecar of your own, which is left as it is: {name_some(kept)}"] * bool(kept)
    warnings += [f"{len(failures):,} sidecar(s) are not beside their videos: {cause}" for cause in list(failures)[:1]]
    return [f"{warning}; their keywords are in xmp/" for warning in warnings]


def _update(video: Path, task: str, keywords: Keywords, by_stem: Mapping[str, list[Path]]) -> bool:
    """digiKam looks for a.mp4.xmp, and Adobe's programs for a.xmp, which would also be that of a photo a.jpg."""
    namesakes = by_stem.get(_folded(video.stem), [])
    listed = [file for file in (*by_stem.get(_folded(video.name), []), *namesakes) if file.suffix.lower() == SUFFIX]
    present = [file for file in listed if exists(file, follow_links=False)]  # a namesake's turn may have removed one
    is_shared = any(file.name != video.name and file not in listed for file in namesakes)
    earlier: _ByTask = {}
    for file in reversed(present):
        if (note := _note_in(file)) is None:
            return False
        earlier = earlier if is_shared and file in namesakes else note
    stay = set() if keywords.asked is None else set(earlier.get(task, ())) - set(keywords.asked)
    by_task = {name: found for name, found in (earlier | {task: sorted(stay.union(keywords.found))}).items() if found}
    wanted = [video.with_name(video.name + SUFFIX), *[video.with_suffix(SUFFIX)] * (not is_shared)] if by_task else []
    content = sidecar((name for found in by_task.values() for name in found), by_task)
    for file in set(present) - set(wanted):
        file.unlink(missing_ok=True)
    for file in dict.fromkeys(wanted):
        if file not in present:
            with write_errors(file), file.open("xb") as new:  # one may have come since the folder was listed
                new.write(content)
        elif file.read_bytes() != content:
            write_bytes(file, content)
    return True


def _by_stem(folder: Path) -> dict[str, list[Path]]:
    files = defaultdict(list)
    for file in map(folder.joinpath, names_in(folder)):
        files[_folded(file.stem)].append(file)
    return files


def _folded(name: str) -> str:
    """As Windows and macOS compare names."""
    return unicodedata.normalize("NFC", name.casefold())


def _note_in(file: Path) -> _ByTask | None:
    """None unless it is as we wrote it."""
    if is_file(file) and not file.is_symlink() and file.stat().st_size < _LARGEST:
        with suppress(ValueError, TypeError, LookupError, AttributeError, RecursionError):
            content = file.read_bytes()
            note = json.loads(html.unescape(_NOTE.findall(content.decode())[0]))
            if note and content == sidecar((name for found in note.values() for name in found), note):
                return note
    return None
