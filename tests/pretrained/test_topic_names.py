import numpy as np
import pytest

from pipeline.analysis.topic_names import things_shown
from pipeline.stages.names import NameModel
from pipeline.workflows.running import Options
from tests.support import workspace_here


@pytest.mark.pretrained
def test_a_topic_is_named_by_what_sets_it_apart_or_not_at_all(extra, tmp_path, monkeypatch):
    monkeypatch.setattr("pipeline.analysis.topic_names._things", lambda: ["a dog", "a train", "cooking"])
    workspace = workspace_here(Options("Overview", workdir=tmp_path))
    dog, train = NameModel.of(workspace, ["a", "b"], ["a dog", "a train"]).vectors  # stand-ins for clips of those
    members = np.split(np.arange(6), 3)
    embeddings = np.repeat([dog, train, 0 * dog], 2, axis=0)
    assert things_shown(workspace, embeddings, members) == [["a dog"], ["a train"], []]
    assert things_shown(workspace, np.tile(dog, (6, 1)), members) == [[], [], []]
