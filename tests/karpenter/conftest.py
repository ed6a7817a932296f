import os
import re
from contextlib import ExitStack
from pathlib import Path

import pytest

from .cluster import Cluster


@pytest.fixture
def new_cluster(tmp_path):
    """KARPENTER is the controller's binary, whose name ends in its version."""
    program = Path(os.environ["KARPENTER"])
    version = re.search(r"\d+\.\d+\.\d+$", program.name)
    assert version, "the binary's name must end in its version, as in karpenter-1.12.1"
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(Cluster(tmp_path, program, version[0], **options))
