"""What the name of an ``obs`` column suggests. Names settle only what a column's structure leaves open."""

import re

INDIVIDUALS = ("donor", "patient", "subject", "individual", "ind", "participant", "mouse", "animal")
SAMPLES = (*INDIVIDUALS, "sample", "specimen", "biosample", "replicate", "origident", "library")
_SUFFIXES = ("", "id", "uuid", "name", "no", "number")
_CLUSTERS = "leiden|louvain|cluster|k.?means|snn.res"
_ANNOTATIONS = f"{_CLUSTERS}|cell.?(type|state|class|label)|annot|lineage|phase"


def is_named(name: object, words: tuple[str, ...]) -> bool:
    """Whether a name is one of the words in any usual spelling, such as ``Donor_ID`` or ``orig.ident``."""
    letters = re.sub(r"[\W_]", "", str(name).lower())
    return any(letters.removesuffix(suffix) in words for suffix in _SUFFIXES)


def names_cells(name: object) -> bool:
    """Whether a name is that of cell types, states or clusters."""
    return re.search(_ANNOTATIONS, str(name), re.IGNORECASE) is not None
