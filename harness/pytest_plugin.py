"""The pytest plugin's other name, for `-p harness.pytest_plugin` and for filters that name `UnknownResult` here."""

from turncheck.pytest_plugin import *  # noqa: F403
