"""Carry out a prescription. Everything is fetched, proved, ported and staged before the first file changes."""

from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

from relower.errors import BadInput, Reason, Refused
from relower.jobs.diagnosis.prescription import Port, Prescription, Swap
from relower.jobs.environment.finders import Package
from relower.jobs.environment.packages import Environment
from relower.jobs.environment.swaps import enter_swap, set_aside_if_reinstalled, swap_of, swaps_in
from relower.jobs.environment.transaction import Transaction, prepare_all
from relower.jobs.environment.upkeep import Changes, open_changes, reinstalled
from relower.jobs.environment.workplace import Workplace
from relower.jobs.fixing.fetching import fetch
from relower.jobs.fixing.symbols import Proof, prove
from relower.jobs.names import counted, naming
from relower.jobs.porting.installed import enter_port
from relower.jobs.porting.options import Options
from relower.jobs.porting.porter import Porter, porter_for
from relower.jobs.porting.report import Report
from relower.jobs.progress import Progress


@dataclass
class Treatment:
    ports: Report
    proof: Proof | None = None
    failures: dict[str, Exception] = field(default_factory=dict)  # by the packages that could not be ported


def treat(environment: Environment, prescription: Prescription, options: Options, progress: Progress) -> Treatment:
    """The caller holds the locks."""
    workplace, swapped_before = Workplace(environment), swaps_in(environment)
    transactions: list[Transaction] = []
    try:
        workplace.open()
        with porter_for(options, progress, workplace.folder) as porter:
            fixer = _Fixer(environment, workplace, porter, progress)
            transactions = fixer.gather(prescription)
            if prescription.swaps:
                workplace.announce(dict.fromkeys([*swapped_before, *(swap.wheel for swap in prescription.swaps)]))
            prepare_all(transactions, progress)
    except BaseException:
        if not any(each.is_staged for each in transactions):
            workplace.close()
        raise
    for transaction in transactions:
        transaction.finish()
    workplace.close()
    return fixer.treatment


class _Fixer:
    def __init__(self, environment: Environment, workplace: Workplace, porter: Porter, progress: Progress) -> None:
        self._environment, self._workplace, self._porter, self._progress = environment, workplace, porter, progress
        self._changes: dict[Path, Changes] = {}
        self.treatment = Treatment(porter.report)

    def gather(self, prescription: Prescription) -> list[Transaction]:
        """Ports and relaxed pins hold with the old wheels too, so they go first."""
        swaps = self._swaps(prescription.swaps) if prescription.swaps else []
        for pin in prescription.pins:
            with naming(pin.package.name):
                self._changes_of(pin.package).replace(pin.name, [pin.content])
        for port in prescription.ports:
            try:
                with naming(port.package.name):
                    self._port(port)
            except (Refused, BadInput) as error:  # it would stand in the way of the others for ever
                self.treatment.failures[port.package.name] = error
        return [each for changes in self._changes.values() for each in changes.transactions if each.has_pending] + swaps

    def _changes_of(self, package: Package) -> Changes:
        if package.state not in self._changes:
            self._changes[package.state] = open_changes(package.name, package, self._progress)
        return self._changes[package.state]

    def _port(self, port: Port) -> None:
        name, porter = port.package.name, self._porter
        porter.options = replace(porter.options, force=port.force, remove_signature=port.remove_signature)
        self._progress.say(f"Porting {name}.")
        if not enter_port(name, port.package, self._changes_of(port.package), porter, self._environment.python):
            causes = [(file.reason, file.detail) for file in porter.report.files if file.input == name and file.reason]
            reason, detail = causes[0] if causes else (Reason.UNSUPPORTED_FILE, "nothing in it could be ported")
            raise Refused(Reason(reason), detail)

    def _swaps(self, swaps: list[Swap]) -> list[Transaction]:
        self._progress.say(f"Fetching {counted(len(swaps), 'wheel')}.")
        fetched = fetch(self._environment, swaps, self._workplace, self._progress)
        old, new = [swap.old for swap in swaps if swap.old], [fetched[swap.wheel] for swap in swaps]
        staying = [package for package in self._environment.packages() if package.info not in {o.info for o in old}]
        self._progress.say("Checking that every imported symbol is still there.")
        self.treatment.proof = prove(staying, old, new)
        wheels = [package for package in (*staying, *old) if package.key.startswith("nvidia-")]
        listers = Counter(name for _, name in {(each.key, name) for each in wheels + new for name in each.files()})
        home = old[0].root  # the libraries find each other by relative paths
        taken = {name for name, count in listers.items() if count > 1 and (home / name).exists()}
        transactions = []
        for swap in swaps:
            root = swap.old.root if swap.old else home
            with naming(swap.wheel):
                transaction = swap_of(root, swap.wheel)
                if aside := set_aside_if_reinstalled(transaction):
                    self._progress.say(reinstalled(swap.wheel, aside))
                names = fetched[swap.wheel].files()
                enter_swap(transaction, root, swap.old, fetched[swap.wheel], taken)
            taken.update(names)
            transactions.append(transaction)
        return transactions
