import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.errors import PipelineError
from pipeline.modalities.stip import Stip
from pipeline.settings import PRESETS, Settings, load_settings
from pipeline.storage.files import key_of


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "mine.toml").write_bytes(text.encode(encoding))
    return load_settings(str(tmp_path / "mine.toml"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_changes_only_what_it_names(tmp_path, encoding):
    settings = load(tmp_path, "# réglages pour l'été\r\n[mfcc]\r\niterations = 9\r\n", encoding)
    assert (settings.mfcc.iterations, settings.mfcc.words, settings.sift) == (9, 4000, Settings().sift)


def test_another_encoding_is_refused_with_the_fix(tmp_path):
    with pytest.raises(PipelineError, match=r"mine\.toml: .* save it as UTF-8"):
        load(tmp_path, "seed = 1", "utf-16")


@pytest.mark.parametrize("preset", PRESETS)
def test_a_file_can_extend_each_preset(tmp_path, preset):
    base, extended = load_settings(preset), load(tmp_path, f'extends = "{preset}"\n[stip]\nwords = 7')
    assert base != Settings()
    assert extended == base.model_copy(update={"stip": base.stip.model_copy(update={"words": 7})})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[stip]\nwrods = 5", r"unknown setting stip.wrods; did you mean stip.words\?"),
        ("[SIFT]\nwords = 5", r"unknown setting SIFT; did you mean sift\?"),
        ("[stip]\nwords = 0", "stip.words = 0: input should be greater than or equal to 1"),
        ("[stip]\nthreshold = nan", "stip.threshold = nan"),
        ('modalities = ["sift", "hog"]', "list one or more of sift, stip, mfcc"),
        ('extends = "quick"', "extends = 'quick' is not a preset"),
        ('[fine]\nkind = "hog"', "kind must be one of sift, stip"),
        ('[fine]\nkind = "sift"\nwrods = 5', "unknown setting fine.wrods"),
        ("[stip\n", "not valid TOML.*line 1"),
    ],
)
def test_mistakes_get_one_line(tmp_path, text, message):
    with pytest.raises(PipelineError, match=rf"mine\.toml: .*{message}") as caught:
        load(tmp_path, text)
    assert "\n" not in str(caught.value)


NUMBERS = sorted(name for name, field in Stip.model_fields.items() if field.annotation is not bool)
changes = st.dictionaries(
    st.sampled_from([name for name in NUMBERS if name not in {"scales_per_octave", "smoothing_frames"}]),
    st.integers(40, 42),
)


@given(changes, changes)
def test_keys_differ_exactly_when_the_settings_behind_them_do(first, second):
    one, other = Stip(**first), Stip(**dict(reversed(second.items())))
    differing = {name for name in Stip.model_fields if getattr(one, name) != getattr(other, name)}
    for_decoding = differing & {"short_side", "frames_per_second", "points_per_second", "threshold"}
    encoders = [[encoder.identity() for encoder in stip.encoders.values()] for stip in (one, other)]
    assert (key_of(encoders[0]) != key_of(encoders[1])) == bool(differing - for_decoding)
    assert (key_of(one.identity()) != key_of(other.identity())) == bool(for_decoding)


@given(st.lists(st.text('a,"\udcff', max_size=2), max_size=3), st.lists(st.text('a,"\udcff', max_size=2), max_size=3))
def test_the_parts_of_a_key_never_run_together(first, second):
    assert (key_of(*first) == key_of(*second)) == (first == second)


def test_the_docs_name_every_setting():
    docs = "".join(page.read_text() for page in Path(__file__).parents[2].glob("docs/reference/settings.md"))
    names = [
        key for name, value in Settings().model_dump().items() for key in (value if isinstance(value, dict) else [name])
    ]
    assert [name for name in names if not re.search(rf"[`.]{name}`", docs)] == []
