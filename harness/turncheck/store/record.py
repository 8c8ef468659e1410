"""`run.json`, version 1: the exact inputs of a run, and where its histories are. It holds no verdict."""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal

from pydantic import BaseModel, Field

from turncheck.bugs.matching import BugTest
from turncheck.builds.coverage.record import Coverage
from turncheck.checks.known_failures import KnownFailure
from turncheck.checks.verdict import Verdict
from turncheck.errors import TurncheckError
from turncheck.settings import FailOn
from turncheck.system.printable import without_credentials

FolderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.@-]*$")]
SideName = Literal["before", "after", "target"]


class Failure(BaseModel):
    """The environment broke: a download, a build or a server's start."""

    message: str
    quoted: list[str] = []

    @classmethod
    def of(cls, error: TurncheckError) -> "Failure":
        return cls(message=without_credentials(str(error)), quoted=error.quoted)


class PatchRecord(BaseModel):
    name: str
    sha256: str


class SideRecord(BaseModel):
    target: str  # as `turncheck run` takes it
    log: str | None = None  # of an attached server
    cold: str | None = None  # the URL of its twin with the cache off
    sha256: str | None = None  # of the executable, or the image's id
    engine: str | None = None  # that built it
    path: str | None = None  # of the executable that was built
    exported: str | None = None
    source: str | None = None
    commit: str | None = None  # that the source stands on, where it is known
    source_sha256: str | None = None  # of the tree, patches included
    patches: list[PatchRecord] = []
    server_args: list[str] = []  # for this side alone
    chat_template: str | None = None  # likewise

    @property
    def identity(self) -> str:
        """The same on every machine that tests the same thing."""
        return self.source_sha256 or self.sha256 or self.target


class ScenarioRecord(BaseModel):
    name: str
    folder: FolderName
    shipped: bool = False
    generated: bool = False  # drawn by turncheck, so that it holds no text of the user's
    committed: bool = False  # to the repository whose pull request gets the report
    aims_at_checkpoints: bool = False
    needs_source: bool = False  # for its template or its vocabulary
    found: str | None = None  # the cause, where a search saved it
    withheld: bool = False  # its folder is left out of this copy, which was made for posting
    unreached: bool = False  # it does not come to the change, and so has no histories
    reused: bool = False  # the unchanged side's history is that of an earlier run
    skipped: str | None = None
    bug_tests: dict[SideName, list[BugTest]] = {}  # of the known bugs that its findings resemble
    failure: Failure | None = None


class HunkRecord(BaseModel):
    """Marks a case as a part of another's change."""

    of: str  # that case's name
    alone: str | None = None  # the hunk that it has and no other
    without: str | None = None  # the one hunk that it lacks


class PairsRecord(BaseModel):
    """Of two features, or of a feature and a kind of cache."""

    wanted: int
    not_run: list[tuple[str, str]]  # no conversation shows both at work
    refused: dict[str, list[tuple[str, str]]]  # by the server, for that reason; these are not wanted


class RecordedVerdict(BaseModel):
    """Of an earlier run of a case that was not run now. It counts for nothing."""

    verdict: Verdict
    date: str
    on: str

    def __str__(self) -> str:
        return f"a recording of {self.date}, not a live run, shows {self.verdict} ({self.on})"


class ProjectRecord(BaseModel):
    origin: str  # of its settings
    known_failures: list[KnownFailure] = []
    added: list[str] = []  # the scenarios that the change brings, which must pass after it
    mistake: str | None = None  # in the settings that the change would leave


class PullRequestRecord(BaseModel):
    KEYWORD: ClassVar[str] = "turncheck-accept:"

    head: str
    intended: list[str] = []  # the waivers of its description, which anyone may write
    labels: list[str] = []  # that are meant for turncheck

    @property
    def label(self) -> str:
        """It names the commit, since a label stays when more is pushed. GitHub allows it 50 characters."""
        return self.KEYWORD + self.head[:32]

    @property
    def is_labelled(self) -> bool:
        return self.label in map(str.lower, self.labels)


class CaseRecord(BaseModel):
    name: str
    folder: FolderName
    runtime: str
    description: str = ""
    hunk: HunkRecord | None = None
    expected: Verdict | None = None
    must_fix: dict[str, list[str]] = {}
    project: ProjectRecord | None = None
    pull_request: PullRequestRecord | None = None
    not_run: str | None = None
    recorded: RecordedVerdict | None = None
    unpatched: list[str] = []  # files with the case's bug that its patches leave
    failure: Failure | None = None
    sides: dict[SideName, SideRecord] = {}
    inputs: dict[str, str] = {}
    flags: list[str] = []  # that shape the servers, for commands that reproduce a finding
    seeds: list[int] = []
    narrowed: bool = False  # to some of the case's scenarios
    planned: list[str] = []  # the scenarios of all shards, in order
    shard_count: int = Field(1, ge=1, le=10_000)
    shards: list[int] = [1]  # whose scenarios are here
    scenarios: list[ScenarioRecord] = []
    exercised: dict[str, int] = {}  # by a search, most of whose histories are not kept
    not_covered: list[str] = []
    pairs: PairsRecord | None = None
    stopped: str | None = None  # why some planned scenarios were not run
    same_build: bool = False
    same_libraries: list[str] = []  # that two different programs load from the same files
    changed_files: list[str] = []
    coverage: Coverage | None = None
    unmeasured: str | None = None  # why there is no coverage, though turncheck built the change
    conversations_tried: int = 0  # in the search for the changed lines
    searched: list[str] = []  # those of them that were kept, and run beside the planned ones

    @property
    def proofs(self) -> list[str]:
        """The scenarios that must pass after the change."""
        return [*self.must_fix, *(self.project.added if self.project else ())]

    def waivers(self, given: Sequence[str]) -> list[str]:
        """Those that may accept a regression."""
        return [*given, *(["*:*"] if self.pull_request and self.pull_request.is_labelled else [])]

    @property
    def own_share(self) -> list[str]:
        return [name for index, name in enumerate(self.planned) if index % self.shard_count + 1 in self.shards]


class RunRecord(BaseModel):
    version: Literal[1] = 1
    turncheck: str
    kind: Literal["verify", "run"]
    created: str
    command: list[str] = []
    allowance: int
    any_loss_counts: bool = False  # of a change that gains nothing; the user gave no allowance
    accept: list[str] = []
    fail_on: FailOn = "inconclusive"
    min_coverage: float | None = None
    quote: bool = False  # the user has asked for their own conversations' text in the files that get posted
    cases: list[CaseRecord] = []
