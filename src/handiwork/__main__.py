import sys

from handiwork.cli import main

sys.exit(main())
