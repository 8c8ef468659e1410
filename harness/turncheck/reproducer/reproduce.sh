#!/bin/sh
# Usage: reproduce.sh PATH/TO/llama-server [MORE FLAGS FOR IT]
#
# Starts that server on 127.0.0.1, sends it the bodies in requests/, shows the evidence, and stops it.
# Exits with 1 while the bug is there, 0 once it is gone, 2 for bad usage, and 3 if it cannot tell.
# README.md has the facts, plan.json the steps and limits, and reproducer/ the code.

if ! python3 -I -c 'import sys; sys.exit(sys.version_info < (3, 9))'; then
    echo "CANNOT TELL: this needs python3, version 3.9 or later." >&2
    exit 3
fi

# Python exits with 1 after an exception, which must not read as the bug.
exec python3 -I -B -c '
import os, pathlib, sys, traceback
try:
    folder = pathlib.Path(sys.argv[1]).resolve().parent
    sys.path.insert(0, str(folder))
    sys.stdout.reconfigure(errors="backslashreplace")
    from reproducer.main import main
    code = main(folder, sys.argv[2:])
except BaseException:
    traceback.print_exc()
    code = 3
os._exit(code)
' "$0" "$@"
