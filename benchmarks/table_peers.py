"""The rivals on tables. Each takes the training rows and the test rows, and returns its predictions."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

type Peer = Callable[[pd.DataFrame, pd.Series, pd.DataFrame], np.ndarray]

_ROWS_FOR_A_HELD_ROW = 10  # as in our own fits
_ONE_HOT = 16  # categories. With its default of 2, CatBoost takes hours on many classes.


def lightgbm(x: pd.DataFrame, y: pd.Series, test: pd.DataFrame) -> np.ndarray:
    from lightgbm import LGBMClassifier

    held = np.random.default_rng(0).permutation(len(x)) < len(x) // _ROWS_FOR_A_HELD_ROW
    held &= y.isin(y[~held]).to_numpy()
    x, test = (table.set_axis(range(table.shape[1]), axis=1) for table in (x, test))  # it refuses some names
    model = LGBMClassifier(n_estimators=5000, learning_rate=0.05, early_stopping_round=50, verbose=-1)
    codes, classes = pd.factorize(y)
    model.fit(x[~held], codes[~held], eval_X=x[held], eval_y=codes[held])
    return classes[model.predict(test)].to_numpy()


def catboost(x: pd.DataFrame, y: pd.Series, test: pd.DataFrame) -> np.ndarray:
    from catboost import CatBoostClassifier

    texts = _texts(x)
    x, test = (table.assign(**{name: table[name].cat.codes for name in texts}) for table in (x, test))
    model = CatBoostClassifier(
        cat_features=texts, one_hot_max_size=_ONE_HOT, verbose=False, allow_writing_files=False
    )
    return model.fit(x, y).predict(test).ravel()


def ebm(x: pd.DataFrame, y: pd.Series, test: pd.DataFrame) -> np.ndarray:
    from interpret.glassbox import ExplainableBoostingClassifier

    return ExplainableBoostingClassifier().fit(x, y).predict(test)


def logistic(x: pd.DataFrame, y: pd.Series, test: pd.DataFrame) -> np.ndarray:
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    texts = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    inputs = make_column_transformer((texts, _texts(x)), remainder=numbers)
    grid = {"C": np.logspace(-2, 3, 6)}
    folds = KFold(3, shuffle=True, random_state=0)
    model = GridSearchCV(LogisticRegression(max_iter=1000), grid, cv=folds)
    return make_pipeline(inputs, model).fit(x, y).predict(test)


def _texts(x: pd.DataFrame) -> list[str]:
    return list(x.select_dtypes("category"))


PEERS: dict[str, Peer] = {"LightGBM": lightgbm, "CatBoost": catboost, "EBM": ebm, "Logistic": logistic}
