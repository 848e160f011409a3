"""What a name says of a file (a video, a camera's twin of one, something else) or of a folder (litter, no class)."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

_VIDEO = """
    264 265 360 3g2 3gp 3gpp asf avi dav divx dv f4v flv gif h264 h265 hevc insv lrf lrv m2t m2ts m2v m4v mjpeg mkv mod
    mov mp4 mpe mpeg mpg mts mxf nut ogm ogv qt rm rmvb tod ts vob webm wmv wtv y4m
"""
_SOUND = "aac ac3 aif aiff amr flac m4a mka mp3 oga ogg opus wav wma"
_OTHER = {
    "pictures": """
        ai apng arw avif bmp cr2 cr3 dng eps exr gpr heic heif ico insp jfif jp2 jpe jpeg jpg jxl nef orf pbm pgm png
        ppm psd raf rw2 svg tga tif tiff webp
    """,
    "text": "cfg conf csv htm html ini json jsonl log md rst toml tsv txt xml yaml yml",
    "documents": "doc docx epub key numbers odp ods odt pages pdf ppt pptx rtf xls xlsb xlsm xlsx",
    "programs": "bat cpp css dll exe ipynb js ps1 py pyc sh so",
    "archives": "7z bz2 dmg gz iso rar tar tgz xz zip zst",
    "sidecars": """
        aae ass bdm bdmv bim bup clpi cpi cue eaf edl fcpxml gpx idx ifo llc lnk m3u m3u8 md5 moi mpl mpls nfo otio
        pfsx pls prproj sha1 sha256 srt ssa sub sup thm url vtt xmp
    """,
    "unfinished": "!qb !ut aria2 bak crdownload download filepart lock opdownload part partial swp temp tmp ytdl",
    "data": "ckpt db h5 hdf5 mat npy npz onnx parquet pickle pkl pt pth safetensors sqlite",
}
_VIDEO_SUFFIXES = {f".{suffix}" for suffix in _VIDEO.split()}
_SOUND_SUFFIXES = {f".{suffix}" for suffix in _SOUND.split()}
_OTHER_SUFFIXES = {f".{suffix}" for suffixes in _OTHER.values() for suffix in suffixes.split()}
_OTHER_NAMES = {"copying", "icon\r", "licence", "license", "makefile", "md5sums", "readme", "sha256sums"}
MEDIA_SUFFIX = rf"\.(?i:{'|'.join(f'{_VIDEO} {_SOUND}'.split())})\b"
_MEDIA = re.compile(MEDIA_SUFFIX)
_TIME = re.compile(r"(?<![\w./\\])\d{1,5}\.\d+(?![\w.])")  # 704.264 ends as a raw video's name does

# Without its sign, "recycle", "trash" or "snapshot" may well be a class.
_SYSTEM_FILE = re.compile(
    r"""[@\#$~]_*(recycle(\.bin|d)?|trash(es)?|(recently-)?snapshots?|sharesnap|sharebin|eadir|thumbs?|transcode|tmp
    |syno\w*|gmt-[\d.-]+)
    |recycler|recycle\.bin|trashbox|network\ trash\ folder|temporary\ items|backups\.backupdb|found\.\d{3}
    |system\ volume\ information|lost\+found|__macosx|rtm-results""",
    re.IGNORECASE | re.VERBOSE,
)
_YEAR, _MONTH, _DAY = r"(19|20)\d\d", r"(0?[1-9]|1[0-2])", r"(0?[1-9]|[12]\d|3[01])"
_MONTH_NAME = r"""(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?
    |(nov|dec)(ember)?)"""
_ANY_MONTH, _GAP = f"({_MONTH}|{_MONTH_NAME})", r"[-_.,\ 年月]{1,2}"
_SEASON = "spring|summer|autumn|fall|winter"
_DATE = re.compile(
    rf"""{_YEAR}年?|{_YEAR}(0[1-9]|1[0-2])|{_YEAR}{_GAP}{_ANY_MONTH}月?|{_ANY_MONTH}{_GAP}{_YEAR}
    |\d\d[-_.]\d\d[-_.]\d\d|{_YEAR}{_GAP}(q[1-4]|w[0-5]\d|{_SEASON})|(q[1-4]|{_SEASON}){_GAP}{_YEAR}
    |({_YEAR}(0[1-9]|1[0-2])[0-3]\d(\d{{6}})?|{_YEAR}{_GAP}{_ANY_MONTH}{_GAP}{_DAY}
    |({_DAY}{_GAP}{_ANY_MONTH}|{_ANY_MONTH}{_GAP}{_DAY}){_GAP}{_YEAR})(\D.*)?  # a day, and perhaps its time or event
    """,
    re.IGNORECASE | re.VERBOSE,
)
# A card's numbered folders have three digits and five capitals or digits. In small letters, 100meter is a class.
_CAMERA_FOLDER = re.compile(
    r"""[1-9]\d\d(?!\d{5})[A-Z\d_]{5}|PRIVATE|(?i:[1-9]\d\d(gopro|media|apple|canon|nikon|msdcf|olymp|andro|_pana|_fuji)
    |dcim|avchd|bdmv|m4root|mp_root|xdroot|video_ts|camera\ (roll|uploads)|camera0\d)""",
    re.VERBOSE,
)

_TWIN = re.compile(r".*\.lr[vf]|(pro_)?lrv_.*")
# The part of a name in which a recording and its twin differ: GoPro's encoding, and Insta360's kind and lens.
_GOPRO = re.compile(r"^g[hlsx](?=\w\w\d{4}$)")
_INSTA360 = re.compile(r"^(?:pro_)?(?:lrv|vid)_(\d{8}_\d{6})_\d\d")


def is_media(path: Path) -> bool:
    suffix = path.suffix.lower()
    return suffix in _VIDEO_SUFFIXES or suffix in _SOUND_SUFFIXES


def is_sound(path: Path) -> bool:
    return path.suffix.lower() in _SOUND_SUFFIXES


def names_media(cells: Iterable[str]) -> bool:
    return any(_MEDIA.search(cell) and _MEDIA.search(_TIME.sub("", cell)) for cell in cells)


def is_system_file(name: str) -> bool:
    return bool(_SYSTEM_FILE.fullmatch(name)) and not is_media(Path(name))


def auto_named_folders(folders: Collection[str]) -> set[str]:
    """Those that are named for a date or by a camera. Beside 1001, though, 2001 is a class's number."""
    found = {name for name in folders if _DATE.fullmatch(name) or _CAMERA_FOLDER.fullmatch(name)}
    numbered = {len(name) for name in folders if name.isdecimal() and name not in found}
    return {name for name in found if not (name.isdecimal() and len(name) in numbered)}


def is_non_media(path: Path) -> bool:
    return path.suffix.lower() in _OTHER_SUFFIXES or path.name.lower() in _OTHER_NAMES or path.name.endswith("~")


def proxy_files(videos: list[Path]) -> dict[Path, Path]:
    """Each low-resolution twin whose original lies beside it, and that original."""
    twins = {path for path in videos if _TWIN.fullmatch(path.name.lower())}
    if not twins:
        return {}
    pictures = (path for path in videos if path not in twins and not is_sound(path))
    originals = {_recording(path): path for path in pictures}
    return {twin: original for twin in twins if (original := originals.get(_recording(twin)))}


def _recording(path: Path) -> tuple[Path, str]:
    return path.parent, _INSTA360.sub(r"\1", _GOPRO.sub("g", path.stem.lower()))
