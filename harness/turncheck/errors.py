"""Every error that turncheck raises on purpose. Each names the setting that fixes it."""

from collections.abc import Sequence

from turncheck.system.redaction import masked


class TurncheckError(Exception):
    """`quoted` holds other programs' lines, apart from the message so that they stay plain text."""

    exit_code = 3

    def __init__(self, message: str, quoted: Sequence[str] = ()) -> None:
        super().__init__(masked(message))
        self.quoted = [masked(line) for line in quoted]


class BadInput(TurncheckError):
    """Usage, a malformed file, or a patch that does not apply."""

    exit_code = 2


class Mistakes(BadInput):
    """All that is wrong with one file, a line for each."""

    def __init__(self, *lines: str) -> None:
        super().__init__("\n".join(lines))
        self.lines = lines


class AlreadyApplied(BadInput):
    """The source has a patch's change already."""


class BrokenEnvironment(TurncheckError):
    """A download, build or server start failed. Never the verdict on a patch."""


class BuildFailed(BrokenEnvironment):
    """The build command ran, and failed."""


class DidNotStart(BrokenEnvironment):
    """A server ended before it answered."""

    def __init__(self, message: str, quoted: Sequence[str], code: int) -> None:
        super().__init__(message, quoted)
        self.code = code  # negative for a signal
        self.while_loading = False  # it took its flags, and gave up on a model that turncheck generated


class Unsupported(TurncheckError):
    """A scenario needs something that this server does not offer."""


class CannotLoad(Unsupported):
    """As older builds cannot, with newer kinds of model."""

    def __init__(self, model: str, cause: DidNotStart) -> None:
        super().__init__(f"this build cannot load the generated {model} model with these settings", cause.quoted)
        self.cause = cause
