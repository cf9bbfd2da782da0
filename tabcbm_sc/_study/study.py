"""A study's design: what is compared, in which units, and net of what."""

from dataclasses import dataclass

from .._core.args import listing
from .._data.groups import Factor
from .._data.labels import SEPARATOR
from .variables import Variable

# An experiment has up to this many arms. More classes are a screen, or kinds of cells.
MOST_CONDITIONS = 4
_WITHOUT_A_LABEL = "programs without a label for coherence in held-out {}s"


@dataclass(frozen=True)
class Replicates:
    """The independent units of a label: donors, or samples if nothing says whose they are."""

    donors: Factor
    paired: bool  # whether a donor has several classes, which are then compared inside it
    count: int

    @property
    def name(self) -> str:
        return SEPARATOR.join(self.donors.keys)


@dataclass(frozen=True)
class Part:
    """One column of the label."""

    variable: Variable
    replicates: Replicates | None  # without any, the evidence is by cell
    are_kinds: bool  # whether the classes are kinds of cells, and not something done to them
    control: int | None = None

    @property
    def key(self) -> str:
        return self.variable.key

    @property
    def unit(self) -> str:
        return "cell" if self.replicates is None else self.replicates.name

    @property
    def is_condition(self) -> bool:
        """Whether programs are changes from a reference, which may be slight beside the cells' own."""
        return self.control is not None or (self.replicates is not None and not self.are_kinds)

    @property
    def may_be_clusters(self) -> bool:
        """Whether the classes may have been computed from the very counts that they are tested on."""
        return not self.is_condition and (self.are_kinds or self.variable.is_serial)

    @property
    def is_of_cells(self) -> bool:
        return self.are_kinds or self.replicates is None

    @property
    def belongs_to_samples(self) -> bool:
        return self.replicates is not None and not self.replicates.paired


@dataclass(frozen=True, kw_only=True)
class Study:
    parts: list[Part]
    strata: Factor | None
    tested_strata: Factor | None  # without donors, whom a test pairs instead
    batches: Factor | None
    covariates: list[Variable]
    groups: Factor | None  # held out whole by a fit's validation
    samples: Factor | None = None  # whose own levels of the features are no free program

    @property
    def donors(self) -> Factor | None:
        """What no two folds may share."""
        replicated = (part.replicates.donors for part in self.parts if part.replicates)
        return self.groups or next(replicated, None)

    def described(self, *, is_table: bool) -> str:
        """The design in one sentence."""
        noun = "row" if is_table else "cell"
        clauses = [
            " and ".join(_described(part, noun) for part in self.parts) or _WITHOUT_A_LABEL.format(noun)
        ]
        if self.tested_strata:
            clauses.append(f"inside each level of {listing(self.tested_strata.keys)}")
        if self.samples and not self.parts:
            clauses.append(f"beyond each {SEPARATOR.join(self.samples.keys)!r}'s own levels")
        nuisances = [] if is_table else ["depth"]
        nuisances += [repr(key) for key in (self.batches.keys if self.batches else [])]
        nuisances += [repr(covariate.key) for covariate in self.covariates]
        if nuisances:
            clauses.append(f"net of {', '.join(nuisances)}")
        held = f"; validation holds out whole levels of {listing(self.groups.keys)}" if self.groups else ""
        return f"Testing {', '.join(clauses)}{held}."


def _described(part: Part, noun: str) -> str:
    subject = repr(part.key)
    if part.control is not None:
        subject += f" against {part.variable.levels[part.control]!r}"
    replicates = part.replicates
    if replicates is None:
        return f"{subject} by {noun}" if part.are_kinds else f"{subject} by {noun} (too few replicates)"
    how = "paired inside" if replicates.paired else "between"
    return f"{subject} {how} the {replicates.count} levels of {replicates.name!r}"
