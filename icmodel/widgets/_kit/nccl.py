"""The box for NCCL's variables."""

import os
import shlex
from dataclasses import dataclass
from typing import Any

from icmodel.collectives.tuning import tuning_of, variables_of
from icmodel.core import files
from icmodel.core.errors import InputError
from icmodel.widgets._kit.fields import Settings, Words


@dataclass(frozen=True, eq=False)
class NcclVariables(Words):
    """Takes whatever `settings=` takes, and shows the variables on one line."""

    label: str = "NCCL variables"
    hint: str = "NCCL_ALGO=Ring"

    def checked(self, argument: Any) -> str:
        """The assignments alone, so that nothing else of a pasted command or a file is kept."""
        reading = variables_of("" if argument is None else argument)
        if argument and not (reading.values or reading.without_value):
            raise InputError(f"{self.label}: the text sets none. Write as in {self.hint}.")
        tuning_of(reading.values)  # refuses a value that NCCL would not take
        assignments = [f"{name}={shlex.quote(text)}" for name, text in reading.values.items()]
        return " ".join([*assignments, *reading.without_value])

    def edited(self, value: str, part: str, entry: Any, settings: Settings) -> str:
        """The assignments in what was typed. That names a file only where pages may read paths."""
        if "#" in entry:  # the box has joined a script's lines, and a comment would hide them
            raise InputError(f"{self.label}: paste them without comments.")
        text = entry.strip()
        return self.checked(f"{text}\n" if text and os.environ.get(files.NO_PATHS) else text)
