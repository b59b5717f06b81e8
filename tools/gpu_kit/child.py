"""One step's checks from a given one on: python -m tools.gpu_kit.child KIT WORK SM STEP FIRST RESULTS

The file RESULTS gets a line of JSON with the names of all the checks, and then one for each outcome.
"""

import json
import sys
import traceback
from pathlib import Path

from relower.driver import DriverError
from tools.gpu_kit.records import Kit, failed_if
from tools.gpu_kit.steps import STEPS


def main(folder: str, work: str, sm: str, step: str, first: str, results: str) -> None:
    checks = list(STEPS[step].checks(Kit(Path(folder), Path(work), int(sm))))
    with open(results, "a", buffering=1) as file:
        print(json.dumps([check.name for check in checks]), file=file)
        for check in checks[int(first) :]:
            is_spoiled = False
            try:
                outcome = check.run()
            except Exception as error:
                print(f"{step}: {check.name}:", traceback.format_exc(), file=sys.stderr, flush=True)
                outcome = failed_if(f"{type(error).__name__}: {' '.join(str(error).split())[:400]}")
                is_spoiled = isinstance(error, DriverError)
            print(json.dumps({"name": check.name, **vars(outcome)}), file=file)
            if is_spoiled:
                return


if __name__ == "__main__":
    main(*sys.argv[1:])
