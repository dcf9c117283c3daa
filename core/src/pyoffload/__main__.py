import sys

from pyoffload._cli import main

sys.exit(main())
