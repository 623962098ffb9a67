"""`python -m training.lexicon`"""

import sys
from functools import partial

from engine.cli.launch import launch

main = partial(launch, "training.cli.lexicon")

if __name__ == "__main__":
    sys.exit(main())
