"""The sizing rule of the FLM report: twice the worst-case prompt, rounded up to a power of two."""

from dataclasses import dataclass

from turncheck.settings import DEFAULT_MODEL_MAXIMUM

LEAST_RECOMMENDED = 32_768


@dataclass(frozen=True, kw_only=True)
class Sizing:
    system: int
    tools: int
    history: int
    max_tokens: int
    model_maximum: int = DEFAULT_MODEL_MAXIMUM

    @property
    def worst_case_prompt(self) -> int:
        """As the report counts it, output included. It is also all that a healthy server needs."""
        return self.system + self.tools + self.history + self.max_tokens

    @property
    def recommended(self) -> int:
        return min(self._unclamped, self.model_maximum)

    @property
    def _unclamped(self) -> int:
        return max(LEAST_RECOMMENDED, 1 << max(0, 2 * self.worst_case_prompt - 1).bit_length())

    @property
    def warnings(self) -> list[str]:
        if self.worst_case_prompt > self.model_maximum:
            return [
                f"the prompt cannot fit: it needs {self.worst_case_prompt:,} tokens, "
                f"and the model holds {self.model_maximum:,}"
            ]
        if 2 * self.worst_case_prompt > self.model_maximum:
            return [
                f"clamped to the model's maximum of {self.model_maximum:,}, which leaves less than the rule's margin"
            ]
        return []

    @property
    def table(self) -> list[tuple[int, int]]:
        """The largest worst-case prompt for each context."""
        contexts = [LEAST_RECOMMENDED << step for step in range(40) if LEAST_RECOMMENDED << step < self.model_maximum]
        return [(context // 2, context) for context in [*contexts, self.model_maximum]]
