"""What the name of a column suggests. Names settle only what a column's structure leaves open."""

import re
from collections.abc import Sequence
from string import digits

import pandas as pd

INDIVIDUALS = (
    *("donor", "patient", "subject", "individual", "ind", "pid", "participant", "volunteer", "proband"),
    *("mouse", "rat", "animal"),
)
SAMPLES = (*INDIVIDUALS, "sample", "specimen", "biosample", "replicate", "origident", "library")
# These may name a row or a person, and may as well not.
_IDENTIFIERS = ("name", "case", "person", "pat", "pt", "subj", "no", "nr", "row", "record")
# Categories that say what a row is like or where it is from, and not whose it is.
_KINDS = {
    *("country", "state", "region", "province", "county", "city", "town", "language"),
    *("education", "occupation", "job", "species", "breed", "brand", "type", "category", "diagnosis"),
}
_SUFFIXES = ("", "id", "uuid", "name", "no", "nr", "num", "number", "code")
_SURE_ANNOTATIONS = "leiden|louvain|seurat.cluster|k.?means|snn.res|cell.?(type|state|class|label)|pseudotime"
# These words name cells by themselves, but not always in longer names, such as "disease_phase".
_ANNOTATIONS = "clusters?|annot(ations?)?|lineage|phase"
# Such as patient_id, id_patient and patientId, and what pandas calls an index or the key of a merge.
_ID = r"(?i:(^|[\W_])(id|uuid|mrn)$|^id[\W_])|[a-z](Id|ID)$|^(Unnamed: \d+|index|level_\d|key_\d|)$"
# What `merge` adds to a name that both tables have, and `read_csv` to one that a header repeats.
JOIN_SUFFIX = r"(_[xy]|\.1)$"
_CODES = {"class", "code", "id", "type", "group", "category", "zip", "icd", "drg", "species", "topic"}
_QUANTITIES = {
    *("age", "year", "month", "week", "day", "hour", "minute", "second", "time", "duration"),
    *("count", "total", "score", "dose", "price", "cost", "salary", "amount", "weight", "height", "length"),
    *("temperature", "temp", "pressure", "concentration"),
}
# Any list of all genes has these, in human or mouse.
_COMMON_GENES = ("ACTB", "GAPDH", "B2M", "MALAT1", "TP53", "CD74", "LYZ", "A2M", "VIM", "FTL", "FTH1")
_LEAST_COMMON_GENES = 2  # one may be a coincidence
TRANSPOSE = "Each row must be one cell or sample and each column one feature, so transpose it."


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


def names_ids(name: object) -> bool:
    return re.search(_ID, str(name)) is not None


def may_name_ids(name: object) -> bool:
    """As ``ID``, ``case``, ``No`` and ``PatNr`` may."""
    return names_ids(name) or is_named(name, _IDENTIFIERS)


def names_kind(name: object) -> bool:
    return not _KINDS.isdisjoint(_words(name))


def names_codes(name: object) -> bool:
    """Whether numbers under this name stand for classes, as in ``leiden`` or ``diagnosis_code``."""
    return names_cells(name) or is_named(name, SAMPLES) or not _CODES.isdisjoint(_words(name))


def names_quantity(name: object) -> bool:
    """As ``age``, ``daysInHospital`` and ``n_visits`` do."""
    is_count = re.match(r"[nN](um)?([\W_]|[A-Z][a-z])", str(name)) is not None
    return is_count or not _QUANTITIES.isdisjoint(_words(name))


def are_genes(names: pd.Index) -> bool:
    spelled = names.astype(str).str.upper()
    n_common = spelled[spelled.isin(_COMMON_GENES)].nunique()
    return n_common >= _LEAST_COMMON_GENES or spelled.str.match(r"ENS\w*G\d").sum() > len(names) / 2


def _words(name: object) -> set[str]:
    """In lower case, each also without the s of a plural."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(name))]
    return {*words, *(word.removesuffix("s") for word in words)}
