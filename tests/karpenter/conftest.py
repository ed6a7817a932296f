import os
import re
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from .cluster import Cluster


@pytest.fixture
def new_cluster(tmp_path):
    """KARPENTER is the controller's binary. Its name ends in its version, and has `azure` in it for that provider."""
    program = Path(os.environ["KARPENTER"])
    version = re.search(r"\d+\.\d+\.\d+$", program.name)
    assert version, "the binary's name must end in its version, as in karpenter-1.12.1 or karpenter-azure-1.7.1"

    def start(only_on=None, **options):
        if only_on not in (None, "azure" if "azure" in program.name else "aws"):
            pytest.skip(f"a story of the provider for {only_on}")
        return stack.enter_context(Cluster(Path(tempfile.mkdtemp(dir=tmp_path)), program, version[0], **options))

    with ExitStack() as stack:
        yield start
