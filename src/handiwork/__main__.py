import sys
from pathlib import Path

# `python -m` puts the working folder first on the path, where its files would shadow libraries.
if not sys.flags.safe_path and Path(sys.path[0]) == Path.cwd():
    del sys.path[0]

from handiwork.cli import main

sys.exit(main())
