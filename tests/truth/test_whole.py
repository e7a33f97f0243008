"""A seeded sample of what `./dev truth` runs in full."""

import random
from collections import Counter

import pytest

from tests.differential.harness.check import SCALE, SEED
from tests.truth.whole.survey import REFUSED, RIGHT, Plan, subjects_matching, survey

ALWAYS = "mse_loss|conv2d|group_norm|^nn.(TransformerEncoderLayer|GRU|BatchNorm2d|Linear)$"


def survey_a_sample():
    subjects = {
        *random.Random(SEED).sample(subjects_matching(""), int(90 * SCALE)),
        *subjects_matching(ALWAYS),
    }
    return [(name, each) for name in sorted(subjects) for each in survey(name, Plan(4, 1, SEED))]


@pytest.fixture(scope="module")
def outcomes(in_new_process):
    return in_new_process(survey_a_sample)


def test_no_value_or_gradient_is_wrong(outcomes):
    assert [
        (name, each.text) for name, each in outcomes if each.verdict not in (RIGHT, REFUSED)
    ] == []


def test_nearly_all_cases_run(outcomes):
    verdicts = Counter(each.verdict for _, each in outcomes)
    assert verdicts[RIGHT] >= 0.96 * verdicts.total() > 200


def test_nearly_all_misses_are_answered_in_c(outcomes):
    left = sum(each.left.total() for _, each in outcomes)
    assert left < 0.01 * sum(each.served for _, each in outcomes)
