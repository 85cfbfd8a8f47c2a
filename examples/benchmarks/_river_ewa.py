"""river's exponentially weighted average, over forecasts that are already made."""

from river import base, ensemble


class Column(base.Regressor):
    def __init__(self, index):
        self.index = index

    def learn_one(self, x, y):
        pass

    def predict_one(self, x):
        return x[self.index]


def river_ewa(n_experts, learning_rate):
    columns = [Column(index) for index in range(n_experts)]
    model = ensemble.EWARegressor(columns, learning_rate=learning_rate)
    # Its own first weights are all 1, which makes its first forecasts far too large.
    model.weights = [1 / n_experts] * n_experts
    return model
