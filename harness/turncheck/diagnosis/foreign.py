"""Knows the logs of servers that turncheck does not read, in order to say so."""

import re

_SERVERS = {
    "koboldcpp": r"Welcome to KoboldCpp|CtxLimit: ?\d|Processing Prompt (?:\[\w+\] )?\(\d+ / \d+ tokens|koboldcpp_",
    "Ollama's own engine": r"level=\w+ source=\w+\.go:\d+|\[GIN\] .*\"/(?:api|v1)/|loading cache slot",
    "vLLM": r"Avg prompt throughput|Prefix cache hit rate|vLLM API server|\(APIServer pid=",
    "SGLang": r"Prefill batch[.,] #new-seq",
    "an MLX server": r"Prompt processing progress: \d+/\d+|mlx_lm|mlx_engine|\[cache_wrapper\]",
    "LM Studio's own engine": r"Cache reuse summary: \d|Prompt tokens to decode: \d",
    "llama-box": r": rid \d+ \| |send_error: task \d+ \| error = ",
    "TabbyAPI": r"cached tokens and \d+ new tokens",
    "llama-cpp-python": r"Llama\.generate: ",
    "llama-cli or another program built on llama.cpp": r"(?:llama|common)_perf_\w*print: |llama_print_timings: ",
}
_PATTERNS = {name: re.compile(pattern) for name, pattern in _SERVERS.items()}


def server_in(text: str) -> str | None:
    return next((name for name, pattern in _PATTERNS.items() if pattern.search(text)), None)
