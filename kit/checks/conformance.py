"""The conformance suite, on the first GPU of each backend."""

import pyoffload
from checks.common import first_gpus, result
from pyoffload.testing.conformance import CHECKS, Suite


def results():
    with pyoffload.Runtime() as runtime:
        rtls = list(first_gpus(runtime))
    for rtl in rtls:
        with Suite(rtl, timeout=45) as suite:
            for done in map(suite.run, CHECKS):
                detail = f"{done.reason}\n{done.output}".strip()
                yield result(f"{rtl} {done.check}", done.status, detail)
