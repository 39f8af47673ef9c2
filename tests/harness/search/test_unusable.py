"""What ends a search in this process, where no worker can be replaced."""

import pytest

from layerdiff.adapters.drivers.functional import Backend
from layerdiff.adapters.drivers.mishaps import unusable
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.model import ids
from layerdiff.errors import Missing
from layerdiff.judge.filled_case import FilledCase
from layerdiff.reports.model.run import TargetRecord
from layerdiff.search.unusable import STOPPED, DeviceLost, require_usable, stopping_if_lost
from layerdiff.targets.subject import Subject

ASSERTED = "CUDA error: device-side assert triggered"


def test_the_case_becomes_a_major_finding_without_a_further_call(make_case):
    case, results, notes = make_case("relu", x=[1.0, 2.0]), [], []
    subject = Subject(TargetRecord("t", "torch", "cuda", "eager"), "f", lambda call: pytest.fail("it was called"))
    with stopping_if_lost(subject, results, notes):
        raise DeviceLost(FilledCase(OPS["relu"], case), unusable(ASSERTED))
    ((finding,),) = (result.findings for result in results)
    assert (finding.severity, finding.cause, finding.case, notes) == ("major", "crash", ids.encode(case), [STOPPED])


def test_a_device_that_was_spoilt_before_is_not_used():
    class Driver(Backend):
        spoilt = False

        def tensor(self, values, dtype):
            if self.spoilt:
                raise RuntimeError(ASSERTED)
            return values

        def array(self, tensor):
            return tensor, tensor.dtype.name

    require_usable(driver := Driver())
    driver.spoilt = True
    with pytest.raises(Missing, match="Start a new process"):
        require_usable(driver)
