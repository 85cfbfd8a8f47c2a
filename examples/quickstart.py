"""Mix forecasts, aggregate models and compress rows, with no data to download."""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.datasets import load_diabetes, load_digits
from sklearn.ensemble import ExtraTreesRegressor, StackingRegressor, VotingRegressor
from sklearn.linear_model import Ridge, SGDRegressor
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from skherd import ForecastAggregator, KernelHerdingSampler, MirrorDescentAggregator
from skherd.quadrature import Empirical, mmd

print("1. Mix three day-ahead forecasts of a simulated load (compiles on a first run)")
rng, hours = np.random.default_rng(0), np.arange(24 * 90)
is_night = hours % 24 < 8
load = 100 + 20 * np.sin(hours * np.pi / 12) + rng.normal(size=len(hours))
noise = {
    "good by day": np.where(is_night, 6, 1),
    "good by night": np.where(is_night, 1, 6),
    "glitchy": 3,
}
forecasts = np.column_stack([rng.normal(load - 2, size) for size in noise.values()])
forecasts[1000, 2] = -9999
mixture = ForecastAggregator(block_size=24, delay=12, correct=True)
issued, bounds = mixture.partial_fit_predict(forecasts, load, return_interval=0.9)
summary = mixture.summary()
for name, loss in zip([*noise, "plain mean", "skherd"], summary["loss"], strict=True):
    print(f"   {name:14}RMSE {loss**0.5:5.1f}")
covered = np.mean((bounds[:, 0] <= load) & (load <= bounds[:, 1]))
print(f"   {summary['n_screened'].sum()} screened; 90% intervals covered {covered:.0%}")

X, y = load_diabetes(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

print("\n2. Aggregate four models (diabetes): held-out RMSE")
members = [
    ("ridge", Ridge(alpha=0.1)),
    ("neighbours", KNeighborsRegressor(10)),
    ("tree", DecisionTreeRegressor(max_depth=5, random_state=0)),
    ("forest", ExtraTreesRegressor(50, min_samples_leaf=5, random_state=0)),
]
model = MirrorDescentAggregator(members).fit(X_train, y_train)
for (name, member), weight in zip(
    model.named_estimators_.items(), model.weights_, strict=True
):
    print(
        f"   {name:12}{rmse(y_test, member.predict(X_test)):6.1f}   weight {weight:.2f}"
    )
for name, ensemble in [
    ("voting", VotingRegressor(members).fit(X_train, y_train)),
    ("stacking", StackingRegressor(members).fit(X_train, y_train)),
    ("skherd", model),
]:
    print(f"   {name:12}{rmse(y_test, ensemble.predict(X_test)):6.1f}")

print("\n3. The same job as a stream, with members that learn as rows come")
rates = {"slow": 0.001, "medium": 0.01, "fast": 0.1}
learners = [
    (name, SGDRegressor(learning_rate="constant", eta0=rate, random_state=0))
    for name, rate in rates.items()
]
stream = MirrorDescentAggregator(
    [(name, make_pipeline(StandardScaler(), sgd)) for name, sgd in learners]
)
for number, rows in enumerate(np.array_split(np.arange(len(y_train)), 12), start=1):
    stream.partial_fit(X_train[rows], y_train[rows])
    if number % 4 == 0:
        error = rmse(y_test, stream.predict(X_test))
        shares = zip(rates, stream.weights_, strict=True)
        listed = ", ".join(f"{name} {weight:.2f}" for name, weight in shares)
        print(f"   {rows[-1] + 1:3} rows    {error:6.1f}   weights {listed}")

print("\n4. Compress 1,797 digits to 50 weighted rows: MMD to all rows")
digits = load_digits().data
samplers = {
    solver: KernelHerdingSampler(50, solver=solver).fit(digits)
    for solver in ["fw", "boosted", "bpcg", "corrective", "auto"]
}
measure, kernel = Empirical(digits), samplers["auto"].kernel_
random_rows = np.random.default_rng(0).choice(digits, 50, replace=False)
clusters = KMeans(50, random_state=0).fit(digits)
centres, sizes = clusters.cluster_centers_, np.bincount(clusters.labels_)
print(f"   {'random rows':12}{mmd(measure, random_rows, kernel=kernel):8.4f}")
print(f"   {'k-means':12}{mmd(measure, centres, sizes, kernel=kernel):8.4f}")
for solver, sampler in samplers.items():
    print(f"   {solver:12}{sampler.mmd_:8.4f}")

print("\n5. Tune both in one pipeline (diabetes)")
pipeline = Pipeline(
    [
        ("nodes", KernelHerdingSampler()),
        ("mix", MirrorDescentAggregator(members[:3], cv=3)),
    ]
)
grid = {"nodes__n_nodes": [15, 40], "mix__ridge__alpha": [0.01, 1.0]}
search = GridSearchCV(pipeline, grid, cv=3).fit(X_train, y_train)
print(f"   {search.best_params_}")
print(f"   held-out RMSE {rmse(y_test, search.predict(X_test)):.1f}")
