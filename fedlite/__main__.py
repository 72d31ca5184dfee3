import sys

from fedlite.cli import main

sys.exit(main())
