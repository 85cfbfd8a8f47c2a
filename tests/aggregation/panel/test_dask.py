"""Per-series rules on a dask frame, as the guide shows them."""

import dask.dataframe as dd
from numpy.testing import assert_allclose

from skherd import PanelAggregator


def test_partitions_of_whole_series_give_the_local_result(make_panel, client):
    def mix(rows):
        return rows.assign(
            mixture=PanelAggregator(rule="boa").partial_fit_predict(rows)
        )

    frame = make_panel(7).sample(frac=1, random_state=0)
    expected = mix(frame)  # this also compiles, once for both workers
    # More partitions than series, so that some are empty.
    lazy = dd.from_pandas(frame, npartitions=9).shuffle("unique_id")
    found = lazy.map_partitions(mix, meta=mix(frame[:0])).compute(scheduler=client)
    assert_allclose(found["mixture"].sort_index(), expected["mixture"].sort_index())
