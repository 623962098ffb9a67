"""The queries that the search's judge is fitted on."""

import numpy as np

from training.recipes.matching.concepts import WORDS, Concepts
from training.recipes.matching.examples import Examples, deeds


def test_a_deed_is_one_thing_that_is_often_said_of_someone():
    said = ["a tall man is waving at the door", "a cat is sleeping on a mat", "a woman is smiling"]
    assert deeds([*said[:2] * 3, said[2]]) == ["waving", "at the door"]


def test_a_rare_deed_is_judged_against_several_pictures_of_people_without_it():
    said = ["a man is falling"] * 4 + ["a man is talking", "a woman is talking"] * 150
    said += ["a red flower"] * 50
    captions = {f"{at}.jpg": [each] for at, each in enumerate(said)}
    concepts = Concepts([*said, *" ".join(WORDS["rivals"].values()).split() * 4])
    every = Examples(concepts, captions, concepts.labels(list(captions.values())))([], {})
    alerts = [each for each in every if each.kind == "alert"]
    assert {each.sentence.split()[-1] for each in alerts} == {"falling"}
    for each in alerts:
        shown = {said[at].split()[-1] for at in each.pictures}
        assert shown == {"falling" if each.truth == "present" else "talking"}
    assert np.mean([len(each.pictures) for each in alerts if each.truth == "near"]) == 6
