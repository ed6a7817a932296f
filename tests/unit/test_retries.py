import pytest

from healer.errors import ServiceError, StaleError
from healer.retries import Freshness, retrying
from healer.tasks import clock
from tests.sim.clock import simulate


def busy(**more):
    return ServiceError("busy", transient=True, **more)


class Service:
    """Fails as told, and then answers."""

    def __init__(self, *failures):
        self.failures, self.called_at = list(failures), []

    async def __call__(self):
        self.called_at.append(clock())
        if self.failures:
            raise self.failures.pop(0)
        return "answer"


def call(service, fresh_for=None):
    async def run():
        return await retrying(service, None if fresh_for is None else Freshness(fresh_for))

    return simulate(run())


def test_a_passing_fault_is_retried_after_the_wait_that_the_service_asks_for():
    service = Service(busy(retry_after=0.6))
    assert call(service) == "answer"
    first, second = service.called_at
    assert second - first >= 0.6


def test_the_third_failure_is_the_last():
    service = Service(busy(), busy(), last := busy())
    with pytest.raises(ServiceError) as raised:
        call(service)
    assert (raised.value, len(service.called_at)) == (last, 3)


@pytest.mark.parametrize("earlier", [0, 1])
@pytest.mark.parametrize("failure", [ServiceError("denied"), busy(retry_after=31), KeyError("a bug")], ids=repr)
def test_what_a_retry_cannot_mend_is_raised_at_once(failure, earlier):
    service = Service(*[busy()] * earlier, failure)
    with pytest.raises(type(failure)) as raised:
        call(service)
    assert (raised.value, len(service.called_at)) == (failure, earlier + 1)


def test_a_retry_is_made_only_while_the_reads_are_fresh():
    assert call(Service(busy()), fresh_for=60) == "answer"
    with pytest.raises(StaleError, match="busy"):
        call(late := Service(busy()), fresh_for=0)
    assert len(late.called_at) == 1
