"""scikit-learn estimators for tables."""

from tnframe.estimators.supervised import TNClassifier, TNRegressor

__all__ = ["TNClassifier", "TNRegressor"]
