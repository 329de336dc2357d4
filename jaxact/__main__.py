"""`python -m jaxact`."""

import sys

from jaxact._cli import main

if __name__ == "__main__":
    sys.exit(main())
