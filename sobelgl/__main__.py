import sys

from sobelgl.cli import main

sys.exit(main())
