"""Which gene each feature is, by the conventions of 10x, CELLxGENE, Bioconductor and Seurat's converters."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._core.args import listing

# The column of `var` that marks a table from `pp.from_dataframe`.
CATEGORIES = "table_categories"
# Names of `var` columns, in lower case and letters alone, in the order of preference.
_SYMBOL_COLUMNS = (
    *("featurename", "genesymbol", "genesymbols", "symbol", "symbols", "genename", "genenames"),
    *("geneshortname", "hgncsymbol", "mgisymbol", "externalgenename", "gene", "genes"),
    *("features", "name", "index"),  # as SeuratDisk and sceasy leave them
)
_ID_COLUMNS = (
    *("geneids", "geneid", "featureid", "ensemblid", "ensemblids", "ensembl", "ensemblgeneid", "ensg"),
    *("accession", "id"),
)
_TYPE_COLUMNS = ("featuretypes", "featuretype", "type", "modality", "featurebiotype")
# As 10x, muon and CELLxGENE spell the type of genes, and the types that may fill a matrix by themselves.
_GENE_TYPES = r"gene[ _]?expression|gex|rna|gene"
_OTHER_TYPES = r"antibody.*|antigen.*|crispr.*|multiplexing.*|adt|hto"
# The names that BioLegend, BD, Signac, NanoString, 10x and Vizgen give to such features.
_OTHER_NAMES = (
    r"(?i:total.?seq)|\|pAbO$|^(?:HTO|ADT)[-_\d]"
    r"|^chr\w+[-:_]\d+[-_]\d+$|^Neg(?:Prb|Control)|^Blank-\d|^ERCC-0"
)
# CELLxGENE's mark for a gene whose values were set to 0.
_FILTERED = "feature_is_filtered"

# The IDs of Ensembl, FlyBase, WormBase and TAIR.
_GENE_ID = r"ENS[A-Z]*G\d|FBgn\d|WBGene\d|AT[1-5CM]G\d{5}"
_VERSION = r"^(ENS[A-Z]*G\d+)\.\d+"
# No annotation has this many genes, while any sizeable list of Entrez IDs has a larger one. R adds a V.
_ROW_NUMBER = r"V?\d{1,5}"


@dataclass(frozen=True)
class FeatureNames:
    names: np.ndarray
    symbols: np.ndarray  # the name, where a feature has no symbol
    ids: np.ndarray  # without a version; "" where a feature has none
    is_other: np.ndarray  # marks antibodies, guides and the like

    @classmethod
    def of(cls, var: pd.DataFrame, gene_symbols: str | None = None) -> "FeatureNames":
        """Read the conventional columns. ``gene_symbols`` names another one of symbols."""
        names = _text(var.index)
        if gene_symbols is None:
            symbols = _conventional_symbols(var, names)
        elif isinstance(gene_symbols, str) and gene_symbols in var:
            symbols = _text(var[gene_symbols])
        else:
            raise ValueError(f"`gene_symbols`: var has no column {gene_symbols!r}; it has {listing(var)}.")
        symbols = np.where(symbols == "", names, symbols)
        return cls(names, symbols, _ids(var, names, symbols), other_types(var))

    @classmethod
    def plain(cls, names: pd.Index) -> "FeatureNames":
        return cls.of(pd.DataFrame(index=names))

    def take(self, which: np.ndarray) -> "FeatureNames":
        return FeatureNames(self.names[which], self.symbols[which], self.ids[which], self.is_other[which])

    def spellings(self, *, with_numbers: bool = False) -> list[np.ndarray]:
        """The names and the symbols as they are compared: without versions, and "" for row numbers."""
        words = [self.names] if np.array_equal(self.names, self.symbols) else [self.names, self.symbols]
        if with_numbers or not are_row_numbers(self.names):
            return [unversioned(one) for one in words]
        return [np.where(one == self.names, "", unversioned(one)) for one in words]


def unversioned(words: np.ndarray) -> np.ndarray:
    return pd.Index(words, dtype=str).str.replace(_VERSION, r"\1", regex=True).to_numpy(object)


def are_row_numbers(words: np.ndarray) -> bool:
    return bool(pd.Index(words, dtype=str).str.fullmatch(_ROW_NUMBER).all())


def are_gene_ids(words: np.ndarray) -> bool:
    return bool(pd.Index(words, dtype=str).str.match(_GENE_ID).mean() > 0.5)


def other_types(var: pd.DataFrame) -> np.ndarray:
    """Mark the features that ``var`` calls something else than genes. A table's columns are all alike."""
    if CATEGORIES in var:
        return np.zeros(len(var), bool)
    marked = np.array(var.index.astype(str).str.contains(_OTHER_NAMES, na=False), bool)
    for types in _columns(var, _TYPE_COLUMNS):
        spelled = pd.Index(types, dtype=str).str
        is_gene = spelled.fullmatch(_GENE_TYPES, case=False)
        if is_gene.any() or spelled.fullmatch(_OTHER_TYPES, case=False).all():
            marked |= ~is_gene & (types != "")
    return marked


def filtered(var: pd.DataFrame) -> np.ndarray:
    """Mark the features that ``var`` says were not measured."""
    if _FILTERED not in var:
        return np.zeros(len(var), bool)
    return np.isin(_text(var[_FILTERED]), ["True", "TRUE", "1", "1.0"])


def _text(values: pd.Index | pd.Series) -> np.ndarray:
    """A missing value becomes empty text."""
    return pd.Index(values).astype(str).fillna("").to_numpy(object, copy=True)


def _columns(var: pd.DataFrame, wanted: tuple[str, ...]) -> list[np.ndarray]:
    """Concatenation adds a number to a column's name, which is ignored like its case and punctuation."""
    titles = np.array([re.sub("[^a-z]", "", str(title).lower()) for title in var], object)
    return [_text(var.iloc[:, position]) for name in wanted for position in np.flatnonzero(titles == name)]


def _conventional_symbols(var: pd.DataFrame, names: np.ndarray) -> np.ndarray:
    """Names that are symbols already stay, since their owner has made them unique."""
    repeats_ids = any(np.array_equal(names, ids) for ids in _columns(var, _ID_COLUMNS))
    is_numbered = pd.Index(names, dtype=str).str.fullmatch(r"V?\d+").all()
    if not (repeats_ids or are_gene_ids(names) or is_numbered):
        return names
    for words in _columns(var, _SYMBOL_COLUMNS):
        if not (are_gene_ids(words) or are_row_numbers(words)):
            return np.where(np.isin(words, ["nan", "NA", "None"]), "", words)
    return names


def _ids(var: pd.DataFrame, names: np.ndarray, symbols: np.ndarray) -> np.ndarray:
    for words in (names, *_columns(var, _ID_COLUMNS), symbols, *_columns(var, _SYMBOL_COLUMNS)):
        is_id = pd.Index(words, dtype=str).str.match(_GENE_ID)
        if is_id.mean() > 0.5:
            return np.where(is_id, unversioned(words), "")
    return np.full(len(names), "", object)
