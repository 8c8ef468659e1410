"""`serve`: a server on a generated model, for a real client to talk to."""

import contextlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from turncheck.apis import bodies
from turncheck.apis.bodies import Json
from turncheck.commands.capture import Recorder
from turncheck.diagnosis.capture import calls, proxy
from turncheck.engine import selection, sides
from turncheck.errors import BadInput, BrokenEnvironment, Unsupported
from turncheck.history import Request
from turncheck.http import responses
from turncheck.runtimes import registry
from turncheck.runtimes.base import Server
from turncheck.runtimes.setups import steering
from turncheck.runtimes.templates import Setup
from turncheck.scenario import files
from turncheck.scenario.schema import Scenario
from turncheck.settings import Settings
from turncheck.store.folder import new_in_cache
from turncheck.system import progress
from turncheck.system.printable import shortened

# A token is a byte, and an agent's first request has tens of thousands.
_USUAL = {"version": 1, "server": {"defaults": True, "context": 1 << 17}, "steps": [{"user": ""}]}


def serve(
    target: str,
    scenario: str | None,
    settings: Settings,
    port: int,
    allowed: Sequence[str],
    on_ready: Callable[[str], None],
    recorder_of: Callable[[str], Recorder] | None,
) -> Recorder | None:
    """Until Ctrl-C. `scenario` gives the model and the server's settings, and `allowed` the tools to call."""
    chosen, steer = _scenario(scenario, settings), _Steering(allowed)
    own = replace(
        settings, model=str(steering.model(chosen.family)), server_args=[steering.SERVER_ARGS, *settings.server_args]
    )
    if settings.runtime not in (None, registry.DEFAULT):
        raise BadInput(f"--runtime {settings.runtime}: `serve` starts only {registry.DEFAULT}")
    runtime, folder = registry.create(None, own), new_in_cache()
    spec = sides.read(target, runtime)
    if spec.is_attached:
        raise BadInput("`serve` starts a server; for one that runs already, use `turncheck record URL`")
    folder.mkdir(parents=True, exist_ok=True)
    runtime.prepare([False], folder)
    ready = sides.make_ready(spec, runtime, folder, "target").target
    with contextlib.ExitStack() as stack:
        try:
            server = stack.enter_context(runtime.serve(ready, chosen, folder))
        except Unsupported as error:
            raise BadInput(f"{scenario}: {error}") from None
        _require_steering(server)
        recorder = recorder_of and stack.enter_context(contextlib.closing(recorder_of(server.url)))
        if recorder:
            given = chosen.server.model_dump(mode="json", exclude_defaults=True)
            recorder.take_setup(Setup(chosen.family, own={"server": given, "preserve_thinking": True}))

        def announce(address: str) -> None:
            on_ready(f"{address}/v1")
            progress.say(
                f"Any model name and key will do. The server's log is {folder / 'server.log'}. Ctrl-C ends it."
            )

        proxy.serve(server.url, port, recorder.listen if recorder else lambda *_: lambda _: None, announce, steer)
    return recorder


def _scenario(name: str | None, settings: Settings) -> Scenario:
    first, *others = [each.scenario for each in files.find([name])] if name else [Scenario.model_validate(_USUAL)]
    families = selection.families(registry.create(None, settings), False, all_by_default=False)
    if others or len(families) > 1:
        raise BadInput("`serve` starts one server, so give one scenario and one --family")
    # Its steps and its template play no part.
    keys = first.model_dump(mode="json", include={"server", "model"}, exclude_defaults=True)
    return Scenario.model_validate(_USUAL | {"server": {}} | keys | ({"model": families[0]} if families else {}))


class _Steering:
    def __init__(self, allowed: Sequence[str]) -> None:
        self._allowed: Mapping[str, Json | None] = dict(map(_allowed, allowed))
        self._said: set[str] = set()

    def __call__(self, path: str, data: bytes) -> bytes:
        """What cannot be read is refused, since the model might then call anything."""
        if (api := bodies.api_at(path)) is None or not data:
            return data
        body = bodies.read(json.loads(data), api)
        if body.is_completion:
            return data
        call = calls.choose(body, self._allowed) if calls.is_due(body) else None
        if calls.is_due(body):
            names = shortened(", ".join(each["name"] for each in body.tools), 200)
            news = (
                f"The model calls `{call.name}`." if call else f"No tool is known to be harmless ({names}); see --call."
            )
            if news not in self._said:
                self._said.add(news)
                progress.say(news)
        return json.dumps(steering.steered(body, call)).encode()


def _allowed(given: str) -> tuple[str, Json | None]:
    name, has_arguments, text = given.partition("=")
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(arguments := json.loads(text) if has_arguments else None, dict) or not has_arguments:
            return name, arguments
    raise BadInput(f"""--call {shortened(given, 80)}: expected NAME, or NAME='{{"key": "value"}}'""")


def _require_steering(server: Server) -> None:
    """No agent gets a server that is not seen to make just the call that it is told to."""
    wanted = calls.Call("find", {"name": "turncheck-probe"})
    asked = {"messages": [{"role": "user", "content": "Find it."}], "tools": [{"name": wanted.name}, {"name": "other"}]}
    request = Request(body=steering.steered(bodies.read(asked, "chat"), wanted))
    made = responses.read(request, server.client.send(request), server.dialect).tool_calls
    if [(each.name, "".join(each.arguments.split())) for each in made] != [(wanted.name, '{"name":"turncheck-probe"}')]:
        raise BrokenEnvironment("this build does not hold the model to a given tool call; `serve` needs a newer one")
