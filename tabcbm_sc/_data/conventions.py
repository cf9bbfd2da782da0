"""What the name of an ``obs`` column suggests. Names settle only what a column's structure leaves open."""

import re
from collections.abc import Sequence
from string import digits

INDIVIDUALS = ("donor", "patient", "subject", "individual", "ind", "pid", "participant", "mouse", "animal")
SAMPLES = (*INDIVIDUALS, "sample", "specimen", "biosample", "replicate", "origident", "library")
_SUFFIXES = ("", "id", "uuid", "name", "no", "number", "code")
_SURE_ANNOTATIONS = "leiden|louvain|seurat.cluster|k.?means|snn.res|cell.?(type|state|class|label)|pseudotime"
# These words name cells by themselves, but not always in longer names, such as "disease_phase".
_ANNOTATIONS = "clusters?|annot(ations?)?|lineage|phase"


def is_named(name: object, words: tuple[str, ...]) -> bool:
    """Whether a name is one of the words in any usual spelling, such as ``Donor_ID`` or ``orig.ident``."""
    letters = re.sub(r"[\W_]", "", str(name).lower())
    return any(letters.removesuffix(suffix) in words for suffix in _SUFFIXES)


def are_serial(classes: Sequence[str]) -> bool:
    """Whether classes are only counted off, as clusters are: 0, 1, 2, or c1, c2, c3, or A, B, C."""
    stems = {name.rstrip(digits) for name in classes}
    if len(stems) == 1 and all(name[-1] in digits for name in classes):
        numbers = [int(name.removeprefix(*stems)) for name in classes]
    elif all(len(name) == 1 for name in classes):
        numbers = [ord(name) for name in classes]
    else:
        return False
    return max(numbers) - min(numbers) < len(numbers)


def names_cells(name: object, *, surely: bool = False) -> bool:
    """Whether a name is that of cell types, states or clusters."""
    patterns = [_SURE_ANNOTATIONS, f"^({_ANNOTATIONS})$" if surely else _ANNOTATIONS]
    return re.search("|".join(patterns), str(name), re.IGNORECASE) is not None


def names_ids(name: str) -> bool:
    """As ``stay_id`` and ``CustomerID`` do."""
    return re.search(r"([\W_][iI][dD]|[a-z]I[dD])$", name) is not None
