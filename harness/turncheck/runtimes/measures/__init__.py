"""What only some reproducers measure. Each module has the name of its measure, and is copied where that is asserted."""

from turncheck.checks.assertions import Measure

NAMES: tuple[Measure, ...] = ("parts", "client_errors")
