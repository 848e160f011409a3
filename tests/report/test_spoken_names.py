import numpy as np

from pipeline.analysis.topic_names import telling_words


def test_a_topic_is_named_by_words_that_many_of_its_recordings_say_and_few_others():
    words = ["cake", "goal", "that", "you", "zebediah"]
    party, match, quiet = ([9, 1, 10, 10, 2], 10, 10), ([0, 8, 10, 0, 0], 10, 12), ([0] * 5, 0, 50)

    def names(*topics):
        return telling_words(words, [(np.array(sayers), *sizes) for sayers, *sizes in topics])

    assert names(party, match, quiet) == [["cake"], ["goal"], []]
    assert names(party, quiet) == [[], []]  # nobody else speaks, so nothing is known to be unusual
