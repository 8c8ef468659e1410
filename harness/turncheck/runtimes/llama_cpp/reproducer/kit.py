"""The requests, the curl commands and the test for llama.cpp's own suite, of one reproducer."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from turncheck import apis
from turncheck.checks import noise
from turncheck.checks.assertions import ALIVE, ANSWERED, Assertion, Measure, part
from turncheck.history import History, Turn
from turncheck.runtimes import measures
from turncheck.runtimes.llama_cpp import command_line, log_patterns, prompts
from turncheck.runtimes.llama_cpp.reproducer import flags, tie
from turncheck.runtimes.log_patterns import compiled
from turncheck.runtimes.reproducer import Claim, Contents, Json, Origin, Step, Test, render
from turncheck.settings import DEFAULT_TIMEOUT, QUICK_TIMEOUT
from turncheck.system import digests

_HERE = Path(__file__).parent
_URL = "http://127.0.0.1:8080"
_SMALL_CONTEXT = 16384
_SAME_TEXT = Assertion("content", "==", like=part("cold", "content"))
# The file of upstream's suite for a server with that flag.
_HOMES = {
    "--slot-save-path": "test_slot_save.py",
    "--lora": "test_lora.py",
    "--context-shift": "test_ctx_shift.py",
    "--spec-type": "test_speculative.py",
}
# The fields of upstream's ServerProcess, and the variables for flags that it has no field for.
_FIELDS = {
    "--model": "model_file",
    "--jinja": "jinja",
    "--threads": "n_threads",
    "--cache-type-k": "ctk",
    "--cache-type-v": "ctv",
    "--flash-attn": "fa",
    "--parallel": "n_slots",
    "--cache-ram": "cache_ram",
    "--ctx-size": "n_ctx",
    "--batch-size": "n_batch",
    "--ubatch-size": "n_ubatch",
    "--kv-unified": "kv_unified",
    "--swa-full": "swa_full",
    "--lora": "lora_files",
    "--chat-template-file": "chat_template_file",
    "--slot-save-path": "slot_save_path",
}
_VARIABLES = {
    "--device": "LLAMA_ARG_DEVICE",
    "--cache-reuse": "LLAMA_ARG_CACHE_REUSE",
    "--ctx-checkpoints": "LLAMA_ARG_CTX_CHECKPOINTS",
}
_TIMINGS = {"cached": "cache_n", "prefilled": "prompt_n"}
# The name of the log pattern that states each, and its group there.
_IN_THE_LOG: dict[Measure, tuple[str, int]] = {"most_checkpoints": ("created", 1), "most_in_ram_cache": ("state", 2)}


class LlamaKit:
    executable = "llama-server"
    driver = _HERE / "driver.py"

    def source_of(self, build: str) -> str | None:
        return None if build.isdecimal() else f"pypi:llama-cpp-python=={build}"

    def can_measure(self, turn: Turn, assertion: Assertion) -> bool:
        request = turn.request
        if assertion.reads("then"):  # the driver leaves metrics as text
            _, index, *within = assertion.subject.split(".")
            return request.follow_ups[int(index)].route != "/metrics" or within == ["status"]
        if assertion.reads("tokens"):
            return request.api not in apis.TRANSLATED and not request.images
        if assertion.reads("cold", "cold_distance"):
            return request.api not in apis.TRANSLATED or turn.twin is not None
        reads_the_reply = assertion.reads(
            "content", "reasoning", "calls", "distinct_call_ids", "finish_reason", "logprobs", "candidates"
        )
        return not (reads_the_reply and request.api in apis.TRANSLATED)

    def contents(self, history: History, steps: Sequence[Step], origin: Origin) -> Contents:
        setup, bodies = flags.of_run(history, origin), Json()
        if origin.has_findings:
            setup.notes += _show_in_the_text(history, steps[-1])
        # The other APIs give no probabilities, so the finding is that of the same conversation over chat.
        over_chat = any(step.needs_cold_run and step.turn.twin for step in steps)
        planned = [_planned(step, bodies, over_chat=over_chat) for step in steps]
        if any(each.keys() & {"slot", "slot_steps", "then"} for each in planned):
            setup.flags.append(["--slot-save-path", "slots"])
        words = [word for flag in setup.flags for word in flag]
        cold = command_line.grouped(command_line.without_speculation(words))
        plan = {
            "flags": {"server": setup.flags, "cold": cold, "control": [*cold, ["--ubatch-size", "61"]]},
            "older_builds": setup.older_builds,
            "in_log": list(_in_log(steps)),
            "timeout": int(QUICK_TIMEOUT if (history.conditions.context or 0) <= _SMALL_CONTEXT else DEFAULT_TIMEOUT),
        }
        page = render(
            _HERE,
            "README.md.jinja",
            command=shlex.join([self.executable, *words]),
            files=[(name, file.stat().st_size, digests.of_file(file)) for name, file in setup.files.items()],
            by_hand=list(_by_hand(steps, planned)),
        )
        home = next((file for flag, file in _HOMES.items() if flag in words), "test_chat_completion.py")

        def test(template: str, **values: object) -> Test:
            shared = {"test_name": origin.test_name, "home": home, "is_plain": bool(values)}
            return Test(render(_HERE, template, **shared, **values), render(_HERE, "test_page.md.jinja", **shared))

        tests = [test("test_script.py.jinja")]
        if plain := _plain_test(setup.flags, steps, planned):
            tests.insert(0, test("test_plain.py.jinja", **plain))
        modules = {
            Path(measures.__file__).with_name(f"{name}.py") for each in planned for name in each.get("measures", [])
        }
        modules |= {_HERE / "overlap.py" for step in steps if step.turn.request.concurrent}
        if any(step.asserts("client_errors") for step in steps):
            setup.notes.append(
                "The script has the official client read the stream: run `pip install openai anthropic`."
            )
        code = {f"reproducer/{each.name}": each for each in sorted(modules)}
        return Contents(plan, planned, bodies, setup.files | code, tests, page, setup.notes, history.fingerprint)


def _show_in_the_text(history: History, step: Step) -> list[str]:
    """Changes the step so that its wrong answer shows there, if it can. Returns a note on that."""
    turn = step.turn
    at, claim = next(
        ((at, each) for at, each in enumerate(step.claims) if each.assertion.reads("cold_distance")), (0, None)
    )
    limit = claim and claim.assertion.value
    found = isinstance(limit, float) and turn.request.api == "chat" and tie.of_first_token(history, turn, limit)
    if not (claim and found):
        return []
    request = turn.request.model_copy(update={"body": turn.request.body | {"logit_bias": found.bias}})
    step.turn = turn.model_copy(update={"request": request})
    step.claims.insert(at, Claim(_SAME_TEXT, claim.check))
    return [
        f"To show this in the text, the last request biases two tokens into a near tie. By the probabilities that were "
        f'seen, its reply then starts with "{found.warm}" from the cache, and with "{found.cold}" on a new server.'
    ]


def _planned(step: Step, bodies: Json, *, over_chat: bool) -> Json:
    turn, request = step.turn, step.turn.request
    api, body = request.api, request.body
    if over_chat and api in apis.TRANSLATED:
        api, body = "chat", prompts.without_stamps(body) if api == "messages" else body
    bodies[step.file] = apis.body_of(api, body)
    follow_ups = []
    for number, each in enumerate(request.follow_ups if step.asserts("then", "alive", "client_errors") else [], 1):
        follow_ups.append({"route": each.route})
        if each.body is not None:
            follow_ups[-1]["file"] = f"requests/then-{number:02}.json"
            bodies[follow_ups[-1]["file"]] = each.body
    compares_the_end = step.needs_cold_run and turn.cold.last_logprobs is not None
    planned: Json = {
        "route": apis.ROUTES[api],
        "slot_steps": request.slot_steps,
        "slot": request.slot_action,
        "hang_up": request.disconnect and ("generation" if request.while_generating else "prefill"),
        "arrives": request.arrives,
        "then": follow_ups,
        "measures": [each for each in measures.NAMES if step.asserts(each)],
        "cold": step.needs_cold_run,
        "tokenize": compares_the_end or step.asserts("tokens"),
    }
    cuts = [[each.filled, each.kept, each.tokens] for each in turn.logged("cut") if each.slot == turn.slot]
    return {key: value for key, value in planned.items() if value} | ({"shifts": cuts} if compares_the_end else {})


def _in_log(steps: Sequence[Step]) -> Iterator[Json]:
    for measure, (name, group) in _IN_THE_LOG.items():
        if any(step.asserts(measure) for step in steps):
            words = next(each.words for each in log_patterns.TABLE.patterns if each.name == name)
            yield {"measure": measure, "pattern": compiled(words).pattern, "group": group}


def _slot_route(step: Step) -> str:
    return f"/slots/{step.turn.request.pinned_slot or 0}?action="


def _by_hand(steps: Sequence[Step], planned: Sequence[Json]) -> Iterator[str]:
    def curl(route: str, data: str | None) -> str:
        return shlex.join(
            ["curl", _URL + route, *(["-H", "Content-Type: application/json", "-d", data] if data else [])]
        )

    for step, own, following in zip(steps, planned, [*steps[1:], None], strict=True):
        request, slot = step.turn.request, _slot_route(step)
        if request.wait:
            yield f"sleep {request.wait:g}"
        for action, number in request.slot_steps:
            yield curl(f"/slots/{number}?action={action}", '{"filename": "slot"}')
        if request.slot_action == "restore-damaged":
            for share in ("* 2 / 3", "/ 5"):
                yield f"head -c $(($(wc -c < slots/slot) {share})) slots/slot > slots/damaged"
                yield curl(f"{slot}restore", '{"filename": "damaged"}')
        elif request.slot_action:
            yield curl(f"{slot}{request.slot_action}", '{"filename": "slot"}')
        end = " &" if following and following.turn.request.concurrent else "; wait" if request.concurrent else ""
        remark = f"  # the script hangs up during {own['hang_up']}" if "hang_up" in own else ""
        if moment := own.get("arrives"):
            when = "during the prefill" if moment == "prefill" else f"after token {moment}"
            yield f"# The script sends the next request {when} of the one before."
        yield curl(own["route"], f"@{step.file}") + end + remark
        yield from (curl(each["route"], each.get("file") and f"@{each['file']}") for each in own.get("then", []))
    if any(step.needs_cold_run for step in steps):
        yield '# Compare "logprobs" with those that a new server gives for the same body.'


def _plain_test(server_flags: Sequence[list[str]], steps: Sequence[Step], planned: Sequence[Json]) -> Json | None:
    """One that is ready to be merged. None unless it can make all of the script's assertions."""
    needed = [flag for flag in server_flags if flag[0] not in ("--no-warmup", "--log-verbosity")]
    if not all(name in _FIELDS or name in _VARIABLES for name, *_ in needed):
        return None
    lines: list[str] = []
    for step, own in zip(steps, planned, strict=True):
        request, asserted = step.turn.request, [each.assertion for each in step.claims if each.check]
        is_special = own.keys() & {"hang_up", "then", "shifts"} or request.concurrent or request.wait
        is_answered = ANSWERED in [each.assertion for each in step.claims]
        if is_special or request.api != "chat" or request.body.get("stream") or not is_answered:
            return None
        lines += [
            f"post(server, '/slots/{at}?action={each}', {{'filename': 'slot'}})" for each, at in request.slot_steps
        ]
        lines += _slot_lines(step)
        lines.append(f"answer = chat(server, {step.file!r})")
        for each in asserted:
            if (made := _assertion_lines(each, step, is_last=step is steps[-1])) is None:
                return None
            lines += made
    return {"settings": [_setting(*each) for each in needed], "lines": lines, "compares": steps[-1].needs_cold_run}


def _slot_lines(step: Step) -> list[str]:
    action, route = step.turn.request.slot_action, _slot_route(step)
    if action != "restore-damaged":
        return [f"post(server, {route + action!r}, {{'filename': 'slot'}})"] if action else []
    return [
        "saved = (tmp_path / 'slot').read_bytes()",
        "for size in (len(saved) * 2 // 3, len(saved) // 5):",
        "    (tmp_path / 'damaged').write_bytes(saved[:size])",
        f"    server.make_request('POST', '{route}restore', data={{'filename': 'damaged'}})",
    ]


def _assertion_lines(assertion: Assertion, step: Step, *, is_last: bool) -> list[str] | None:
    subject, relation, value = assertion.subject, assertion.relation, assertion.value
    if assertion == ANSWERED or (assertion == _SAME_TEXT and step.asserts("cold_distance")):
        return []
    if assertion == ALIVE:
        return ["assert server.make_request('GET', '/health').status_code == 200"]
    if subject in _TIMINGS and relation in ("<=", ">="):
        return [f"assert answer['timings'][{_TIMINGS[subject]!r}] {relation} {value!r}"]
    if subject != "cold_distance" or not is_last or not isinstance(value, float) or _at_the_first_token(step) <= value:
        return None
    compares_text = any(each.assertion == _SAME_TEXT for each in step.claims)
    return [
        "server.stop()",
        "server.start()  # with nothing in its cache, it must give the same answer",
        f"cold = chat(server, {step.file!r}, id_slot=-1, n=1)",
        *(["assert answer['choices'][0]['message'] == cold['choices'][0]['message']"] if compares_text else []),
        f"assert first_logprobs(answer) == pytest.approx(first_logprobs(cold), abs={value!r})",
    ]


def _at_the_first_token(step: Step) -> float:
    """The difference from the cold run that the plain test would have seen."""
    warm, cold = (
        sorted((max(each, noise.UNDERFLOW) for each in ((run and run.logprobs) or {}).values()), reverse=True)
        for run in (step.turn.response, step.turn.cold)
    )
    return max((abs(one - other) for one, other in zip(warm, cold, strict=False)), default=0)


def _setting(name: str, value: str | None = None, *_: str) -> str:
    if name in _VARIABLES:
        return f"monkeypatch.setenv({_VARIABLES[name]!r}, {value!r})"
    if value is None:
        written = "True"
    elif name == "--slot-save-path":
        written = "str(tmp_path)"
    elif value.startswith("models/"):
        paths = ", ".join(f"str(FOLDER / {each!r})" for each in value.split(","))
        written = f"[{paths}]" if name == "--lora" else paths
    else:
        written = str(int(value)) if value.isdecimal() else repr(value)
    return f"server.{_FIELDS[name]} = {written}"
