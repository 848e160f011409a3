"""What a file's name says of it: a video, a camera's twin of one, or plainly something else."""

import re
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
        aae ass bdm bdmv bim bup clpi cpi cue edl fcpxml gpx idx ifo lnk m3u m3u8 md5 moi mpl mpls nfo pls prproj sha1
        sha256 srt ssa sub sup thm url vtt xmp
    """,
    "unfinished": "!qb !ut aria2 bak crdownload download filepart lock opdownload part partial swp temp tmp ytdl",
    "data": "ckpt db h5 hdf5 mat npy npz onnx parquet pickle pkl pt pth safetensors sqlite",
}
_VIDEO_SUFFIXES = {f".{suffix}" for suffix in _VIDEO.split()}
_SOUND_SUFFIXES = {f".{suffix}" for suffix in _SOUND.split()}
_OTHER_SUFFIXES = {f".{suffix}" for suffixes in _OTHER.values() for suffix in suffixes.split()}
_OTHER_NAMES = {"copying", "icon\r", "licence", "license", "makefile", "md5sums", "readme", "sha256sums"}
MEDIA_SUFFIX = rf"\.(?i:{'|'.join(f'{_VIDEO} {_SOUND}'.split())})\b"

_TWIN = re.compile(r".*\.lr[vf]|(pro_)?lrv_.*")
# The part of a name in which a recording and its twin differ: GoPro's encoding, and Insta360's kind and lens.
_GOPRO = re.compile(r"^g[hlsx](?=\w\w\d{4}$)")
_INSTA360 = re.compile(r"^(?:pro_)?(?:lrv|vid)_(\d{8}_\d{6})_\d\d")


def is_media(path: Path) -> bool:
    suffix = path.suffix.lower()
    return suffix in _VIDEO_SUFFIXES or suffix in _SOUND_SUFFIXES


def is_something_else(path: Path) -> bool:
    return path.suffix.lower() in _OTHER_SUFFIXES or path.name.lower() in _OTHER_NAMES or path.name.endswith("~")


def twins_among(videos: list[Path]) -> dict[Path, Path]:
    """Each low-resolution twin whose original lies beside it, and that original."""
    twins = {path for path in videos if _TWIN.fullmatch(path.name.lower())}
    if not twins:
        return {}
    pictures = (path for path in videos if path not in twins and path.suffix.lower() not in _SOUND_SUFFIXES)
    originals = {_recording(path): path for path in pictures}
    return {twin: original for twin in twins if (original := originals.get(_recording(twin)))}


def _recording(path: Path) -> tuple[Path, str]:
    return path.parent, _INSTA360.sub(r"\1", _GOPRO.sub("g", path.stem.lower()))
