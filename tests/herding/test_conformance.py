import pytest
from sklearn.utils import estimator_checks

from skherd import CoresetClassifier, CoresetRegressor, KernelHerdingSampler

DEFAULTS = [KernelHerdingSampler(), CoresetRegressor(), CoresetClassifier()]
OTHERS = [KernelHerdingSampler(10, solver=name) for name in ("fw", "boosted", "bpcg")]


@estimator_checks.parametrize_with_checks(
    [*DEFAULTS, *OTHERS, KernelHerdingSampler(10, equal_weights=True)]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", DEFAULTS, ids=repr)
def test_column_names(estimator):
    name = type(estimator).__name__
    estimator_checks.check_dataframe_column_names_consistency(name, estimator)


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize(
    "check",
    [
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
    ],
)
def test_feature_names_and_set_output(check):
    getattr(estimator_checks, check)("KernelHerdingSampler", KernelHerdingSampler(5))
