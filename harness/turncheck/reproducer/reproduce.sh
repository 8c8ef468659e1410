#!/bin/sh
# Exits with 1 while the bug is there, 0 once it is gone, 2 for bad usage, and 3 if it cannot tell. See README.md.
python3 -I -c 'import sys; sys.exit(sys.version_info < (3, 9) and "This needs Python 3.9 or later.")' || exit 3
exec python3 -I -B -c '
import os, pathlib, sys, traceback
try:
    folder = pathlib.Path(sys.argv[1]).resolve().parent
    sys.path.insert(0, str(folder / "reproducer"))
    import driver, script
    os._exit(script.main(folder, sys.argv[2:], driver.run))
except BaseException:  # Python would exit with 1, which must not read as the bug
    traceback.print_exc()
    os._exit(3)
' "$0" "$@"
