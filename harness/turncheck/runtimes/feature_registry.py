"""What the runtimes add to the scenario format and to the checks.

It is apart from `registry`, because the runtimes themselves read scenarios.
"""

from turncheck.checks.base import Check
from turncheck.runtimes.feature import Feature, FeaturesRan, ModelFamily, Written
from turncheck.runtimes.llama_cpp import features

FEATURES: tuple[Feature, ...] = features.FEATURES
FAMILIES: dict[str, ModelFamily] = features.FAMILIES
CHECKS: tuple[Check, ...] = (FeaturesRan(FEATURES), *(check for each in FEATURES for check in each.checks))


def asked_by(scenario: Written) -> list[Feature]:
    return [each for each in FEATURES if each.is_asked(scenario)]
