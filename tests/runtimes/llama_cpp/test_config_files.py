"""Settings that llama-server takes from files of its own."""

from support import write

import turncheck


def test_the_users_file_is_hidden_and_any_other_is_reported(tmp_path, prebuilt, monkeypatch):
    """The prebuilt server is older than these files, so a script looks for them and logs as the newer one does."""
    script = f"""#!/bin/sh
for file in "{tmp_path}/etc/config.ini" "${{XDG_CONFIG_HOME:-$HOME/.config}}/llama.cpp/config.ini"; do
  if [ -f "$file" ]; then echo "0.00.000.100 I using config file: $file"; fi
done
exec {prebuilt(9222)} "$@"
"""
    write(tmp_path, {"server": script, "etc/config.ini": "", "mine/llama.cpp/config.ini": ""})
    (tmp_path / "server").chmod(0o755)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "mine"))
    result = (turncheck.run(tmp_path / "server", "short-chat").folder / "result.json").read_text()
    assert f"it read {tmp_path}/etc/config.ini" in result
    assert "llama.cpp/config.ini" not in result
