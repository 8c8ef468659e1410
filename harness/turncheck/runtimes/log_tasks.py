"""Ties the log lines of overlapping requests to their turns, by the server's own numbers for its tasks."""

from collections.abc import Callable, Sequence

from turncheck.history import Event, EventKind, Turn

Task = list[Event]  # one request's, in the log's order


def tie(events: Sequence[Event] | None, turns: Sequence[Turn]) -> None:
    """Gives each turn its events. One that cannot be told from another keeps None."""
    tasks = _tasks(events or [])
    if not tasks or len(tasks) > len(turns):
        return
    if len(tasks) == len(turns) and all(turn.arrival for turn in turns):
        for turn, task in zip(turns, tasks, strict=True):
            turn.events = task
        return
    waiting = list(turns)
    while tied := _next_tie(waiting, tasks):
        turn, task = tied
        turn.events = task
        waiting = [each for each in waiting if each is not turn]
        tasks = [each for each in tasks if each is not task]
    if not tasks:
        for turn in waiting:
            turn.events = None if turn.answered else []  # it never got a slot


def _tasks(events: Sequence[Event]) -> list[Task]:
    """A line that names no running task tells how the server made room for the next one."""
    tasks: list[Task] = []
    by_number: dict[int | None, Task] = {}
    choices: set[int | None] = set()
    coming: Task = []
    for order, logged in enumerate(events):
        event = logged.model_copy(update={"order": order})
        if event.kind == "started" and event.task is None:
            return []
        if event.kind == "started" and event.variant == "choice":
            choices.add(event.task)
            by_number[event.task] = coming
            coming.append(event.model_copy(update={"kind": "swapped"}))
        elif event.kind == "started":
            by_number[event.task] = coming
            coming.append(event)
            tasks.append(coming)
            coming = []
        elif not (event.kind == "prefilled" and event.task in choices):  # those repeat the first choice's counts
            by_number.get(event.task, coming).append(event)
    if tasks:
        tasks[-1] += coming
    return tasks


def _next_tie(turns: Sequence[Turn], tasks: Sequence[Task]) -> tuple[Turn, Task] | None:
    """Answered turns go first, since a response states the lengths that the log has too."""
    turns = [each for each in turns if each.answered] or turns
    fitting = [(turn, _fitting(turn, tasks)) for turn in turns]
    for turn, own in fitting:
        rivals = [other for other, theirs in fitting if other is not turn and any(each in own for each in theirs)]
        if len(own) == 1 and all(len(_fitting(other, tasks)) > 1 for other in rivals) and turn.answered:
            return turn, own[0]
        # Of requests that are the same and fared the same, it does not matter which is which.
        is_alike = all((other.request.body, other.counts) == (turn.request.body, turn.counts) for other in rivals)
        if is_alike and len(own) == 1 + len(rivals):
            return turn, own[0]
    return None


def _fitting(turn: Turn, tasks: Sequence[Task]) -> list[Task]:
    """Each clue is used only while it is needed, so that a count that is wrong is left for a check to find."""
    counts = turn.counts
    left = None if counts.prompt is None or counts.generated is None else counts.prompt + counts.generated - 1
    clues: list[tuple[int | None, Callable[[Task], int | None]]] = [
        (turn.request.pinned_slot, lambda task: next(each.slot for each in task if each.kind == "started")),
        (counts.prompt, lambda task: _tokens(task, "prompt")),
        (counts.prefilled, lambda task: _tokens(task, "prefilled")),
        (left, lambda task: _tokens(task, "finished")),
    ]
    fitting = list(tasks)
    for stated, logged in clues:
        if stated is not None and len(fitting) > 1:
            fitting = [each for each in fitting if logged(each) == stated] or fitting
    return fitting


def _tokens(task: Task, kind: EventKind) -> int | None:
    return next((each.tokens for each in task if each.kind == kind), None)
