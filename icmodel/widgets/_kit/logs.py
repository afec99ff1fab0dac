"""A control for benchmark logs, which keeps only the runs that were read from them."""

import dataclasses
from collections.abc import Sequence
from typing import Self

from icmodel.core.errors import InputError
from icmodel.diagnosis.batch import Entry, entries_of_log
from icmodel.diagnosis.runs import as_benchmarks
from icmodel.formats.logs.benchmark import Benchmark
from icmodel.formats.logs.read import read_log
from icmodel.formats.logs.unfinished import Log, Unfinished
from icmodel.widgets._kit.explorer import progress
from icmodel.widgets._kit.fields import Settings
from icmodel.widgets._kit.files import File, Files
from icmodel.widgets._kit.user_files import quoted

_LOGS_BETWEEN_REPORTS = 20


@dataclasses.dataclass(frozen=True, eq=False)
class Logs(Files):
    """Benchmark logs, each read once. An answer keeps their runs, and none of their other text."""

    # By the file and the collective that was given: its runs, or why it has none.
    _read: dict[tuple[File, str | None], Log | str] = dataclasses.field(default_factory=dict)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def entries(self, logs: Sequence[File], collective: str | None) -> tuple[Entry, ...]:
        """The runs in some logs."""
        found: list[Entry] = []
        for file, log in zip(logs, self._logs(logs, collective), strict=True):
            if isinstance(log, str):
                found.append(Entry(log=file.name, error=log))
            else:
                found += map(_asking_for_collective, entries_of_log(log, file.name))
        return tuple(found)

    def kept(self, value: tuple[File, ...], settings: Settings) -> object:
        """The runs of each log, by its name."""
        logs = self._logs(value, settings["collective"])
        return {
            file.name: [] if isinstance(log, str) else [*log.runs, *log.unfinished]
            for file, log in zip(value, logs, strict=True)
        }

    def _named(self, name: str, source: object) -> File:
        if not isinstance(source, list | tuple):
            return super()._named(name, source)
        if not all(isinstance(run, Benchmark | Unfinished) for run in source):
            raise InputError(f"{self.label}: give {quoted(name)} as text, or as a list of runs.")
        return File(name, b"", parsed=tuple(source))

    def _logs(self, logs: Sequence[File], collective: str | None) -> list[Log | str]:
        present = set(logs)
        for key in [key for key in self._read if key[0] not in present]:
            del self._read[key]
        for number, file in enumerate(logs, 1):
            if (file, collective) not in self._read:
                if number % _LOGS_BETWEEN_REPORTS == 0:
                    progress(f"Reading log {number:,} of {len(logs):,}")
                self._read[file, collective] = _log_in(file, collective)
        return [self._read[file, collective] for file in logs]


def _log_in(file: File, collective: str | None) -> Log | str:
    """The runs in a file, or the reason why it cannot be read."""
    if file.parsed is None:
        try:
            return read_log(file.content, collective=collective)
        except InputError as error:
            return str(error)
    if not file.parsed:
        return "It could not be read, so nothing of it was kept."
    finished = [run for run in file.parsed if isinstance(run, Benchmark)]
    return Log(
        runs=tuple(as_benchmarks(run, collective)[0] for run in finished),
        unfinished=tuple(run for run in file.parsed if isinstance(run, Unfinished)),
    )


def _asking_for_collective(entry: Entry) -> Entry:
    """The entry, with an error that names the control if its log names no collective."""
    if isinstance(entry.run, Benchmark) and entry.run.collective is None:
        advice = 'It does not say what ran. Choose that under "Collective".'
        return dataclasses.replace(entry, error=advice)
    return entry
