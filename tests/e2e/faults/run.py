"""One seed, from starting the servers to gathering what they hold."""

from collections.abc import Callable
from random import Random

from tests.e2e.faults.evidence import Evidence, gather
from tests.e2e.faults.strikes import ENCORES, PATIENCE_SECONDS, STRIKES, Run
from tests.e2e.faults.workload import Workload
from tests.support.rig import rig
from tests.support.service import until

_SETTINGS = {"STOWAGE_LEASE_SECONDS": 2, "STOWAGE_SWEEP_SECONDS": 0.25, "STOWAGE_MAX_GRACE_SECONDS": 1}
_OUTPUT_SHOWN = 8000


def run_faults(workload: Workload, seed: int, tell: Callable[[str], object]) -> tuple[set[str], Evidence]:
    """Returns the faults that struck mid-work, and what the service made of it all."""
    dice, struck = Random(seed), set()
    planned = dice.sample(list(STRIKES), len(STRIKES))
    with rig(scheduling=2, binding=2, analysis=2, **_SETTINGS) as servers:
        try:
            run = Run(servers, workload, seed)
            tell("the service is up")
            while run.waves:
                run.keep_pace()
                run.feed()
                fault = planned[0] if planned else dice.choice(ENCORES)
                if circumstances := STRIKES[fault](run):
                    tell(f"{fault}: {circumstances}")
                    struck.add(fault)
                    planned = planned[1:]
            until(run.at_rest, PATIENCE_SECONDS, pause=0.1)
        except Exception as error:
            error.add_note(f"The service's last words:\n{servers.service.output()[-_OUTPUT_SHOWN:]}")
            raise
        tell("the service is at rest")
        evidence = gather(servers, run.sweeps)
        if evidence.errors:
            tell(servers.service.output())
        return struck, evidence
