"""What the paper reports, in percent (Espinosa Zarlenga et al. 2023, Tables 1, 2, 5 and 7)."""

import pandas as pd

from .tasks import SYNTHETIC

ACCURACY = pd.DataFrame(
    {
        "linear": [99.84, 98.15, 96.47, 97.57, 97.57, 82.91, 96.43, 96.80],
        "nonlin": [98.36, 89.14, 85.99, 87.65, 91.57, 81.07, 88.43, 89.33],
        "large": [62.78, 49.78, 51.64, 40.73, 51.01, 54.63, 22.48, 23.58],
        "scrna": [93.66, 78.32, 68.83, 73.87, 90.66, 87.29, 90.44, 89.96],
        "higgs_low": [80.42, 70.61, 77.84, 79.90, 79.44, 74.94, 68.85, 68.87],
        "higgs_high": [78.62, 73.53, 77.92, 78.44, 78.12, 74.22, 75.33, 75.33],
        "pbmc": [93.35, 92.24, 93.14, 91.66, 92.74, 91.01, 93.09, 93.01],
        "fico": [72.08, 66.78, 65.46, 67.98, 71.20, 65.66, 72.33, 72.63],
    },
    index=["tabcbm", "senn", "ccd", "mlp", "tabnet", "tabtransformer", "xgboost", "lightgbm"],
)
QUALITY = pd.DataFrame(
    {
        "cas": [87.55, 60.11, 52.86, 57.54],
        "mig": [57.71, 9.92, 29.57, 9.48],
        "r4": [78.36, 30.83, 65.79, 19.59],
        "dci_disentanglement": [69.83, 21.49, 39.66, 24.15],
        "dci_completeness": [70.44, 29.56, 41.04, 36.17],
        "dci_informativeness": [80.83, 32.50, 66.77, 18.70],
    },
    index=["tabcbm", "senn", "ccd", "pca"],
)
MASKS = pd.DataFrame.from_dict(
    {
        ("m_auc", "tabcbm"): [100, 100, 85.71, 65.69],
        ("g_auc", "tabcbm"): [100, 100, 100, 69.01],
        ("g_auc", "tabnet"): [85.33, 75.33, 50.37, 50.39],
        ("g_auc", "xgboost"): [100, 100, 100, 56.10],
        ("g_auc", "lightgbm"): [100, 100, 100, 56.11],
    },
    orient="index",
    columns=SYNTHETIC,
)
SCRNA_BY_SUPERVISION = {0: 93.66, 1: 86.10, 6: 87.40, 11: 90.04}
