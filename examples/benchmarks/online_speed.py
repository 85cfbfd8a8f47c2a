"""Rows per second, one row's latency, and the memory of a long stream."""

import pickle
import tracemalloc
from functools import partial

import harness
import numpy as np
from _river_ewa import river_ewa
from sklearn.linear_model import SGDRegressor

from skherd import ForecastAggregator

RULES = ["auto", "multiscale", "adahedge", "dual_averaging", "boa", "mlpol"]
SHRINK = 100 if harness.TINY else 1


def stream(n_rows, n_experts, seed=0):
    rng = np.random.default_rng(seed)
    y, noise = rng.normal(size=n_rows), rng.normal(size=(n_rows, n_experts))
    return y[:, None] + noise * np.linspace(0.1, 1, n_experts), y


def river_seconds_per_row(n_rows, n_experts):
    forecasts, y = stream(n_rows, n_experts)
    rows = [
        (dict(enumerate(row)), float(v))
        for row, v in zip(forecasts.tolist(), y, strict=True)
    ]

    def job():
        model = river_ewa(n_experts, 0.01)
        for row, outcome in rows:
            model.predict_one(row)
            model.learn_one(row, outcome)

    return harness.timed(job, 7)[1] / n_rows


def throughput(n_experts):
    forecasts, y = stream(1_000_000 // n_experts // SHRINK, n_experts)
    jobs = [partial(ForecastAggregator(rule=rule).fit, forecasts, y) for rule in RULES]
    sgd = SGDRegressor(shuffle=False, eta0=0.1 / n_experts)
    jobs.append(partial(sgd.partial_fit, forecasts, y))
    *ours, sgd_speed = (len(y) / harness.timed(job, 5)[1] for job in jobs)
    river_speed = 1 / river_seconds_per_row(max(len(y) // 20, 2), n_experts)
    return n_experts, *ours, river_speed, sgd_speed, ours[0] / river_speed


def latency(model):
    forecasts, y = stream(1000 // SHRINK, 10)

    def job():
        for t in range(len(y)):
            model.partial_fit(forecasts[t : t + 1], y[t : t + 1])

    return 1e6 * harness.timed(job, 7)[1] / len(y)


def long_stream():
    model = ForecastAggregator(delay=24, block_size=24)
    tracemalloc.start()
    for call in range(1, 101):
        model.partial_fit(*stream(100_000 // SHRINK, 10, seed=call))
        if call in (10, 100):
            peak, size = tracemalloc.get_traced_memory()[1], len(pickle.dumps(model))
            yield f"{model.n_samples_seen_:,}", peak / 1e6, size / 1e3, model.loss_
    tracemalloc.stop()


def main():
    harness.print_table(
        "Rows per second, in one call (SGDRegressor learns, but issues no forecasts)",
        ["Experts", *RULES, "river", "SGDRegressor", "auto over river"],
        [throughput(n_experts) for n_experts in (10, 100, 1000)],
    )
    harness.print_table(
        "Microseconds for one row of 10 experts, in a call of its own",
        ["auto", "mlpol", "river", "SGDRegressor"],
        [
            [
                latency(ForecastAggregator()),
                latency(ForecastAggregator(rule="mlpol")),
                1e6 * river_seconds_per_row(1000 // SHRINK, 10),
                latency(SGDRegressor()),
            ]
        ],
    )
    harness.print_table(
        "A long stream of 10 experts, in 100 calls, with late feedback",
        ["Rows", "Peak MB, with the input", "Pickle, kB", "Mean loss"],
        list(long_stream()),
    )


harness.run(main)
