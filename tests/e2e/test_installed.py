"""The main job, from the command that HEALER_INSTALLED names. `.ci/check-install` sets it to each kind of install."""

import os
from pathlib import Path

from tests.e2e.scenes import ghost, is_cleared
from tests.lab.command import HEALER


def test_it_clears_a_dead_machine_and_writes_the_page_of_that(lab):
    program = Path(os.environ.get("HEALER_INSTALLED", HEALER))
    (healthy,) = lab.healthy(1, pods=1)
    dead = ghost(lab)
    assert lab.run(program=program).code == 0
    assert is_cleared(dead)
    assert healthy.untouched()
    assert "Timeline</h2>" in lab.healer("history", dead.name, "-o", "html", program=program).stdout
