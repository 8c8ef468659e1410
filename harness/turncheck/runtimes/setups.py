"""What `record`, `import` and `serve` ask of the default runtime, which is the only one that they write for."""

from turncheck.runtimes.llama_cpp import steering
from turncheck.runtimes.llama_cpp.setups import COMMAND, family_of, keys, of_command_line

__all__ = ["COMMAND", "family_of", "keys", "of_command_line", "steering"]
