"""Pickles of every released format load, and their streams carry on as recorded.

Run this file to freeze the cases that the current format's folder lacks.
"""

import importlib
import io
import json
import pickle
import pkgutil
import runpy
from pathlib import Path

import joblib
import pytest
from numpy.testing import assert_allclose

import skherd
from skherd._storage import FORMAT, Stored

HERE = Path(__file__).parent
CASES = {
    name: case
    for path in sorted(HERE.glob("cases_*.py"))
    for name, case in runpy.run_path(path)["CASES"].items()
}
MODULES = [
    importlib.import_module(f"skherd.{found.name}")
    for found in pkgutil.iter_modules(skherd.__path__)
    if not found.name.startswith("_")
]
PUBLIC_CLASSES = {
    item
    for module in MODULES
    for item in map(vars(module).get, module.__all__)
    if isinstance(item, type)
}


def named_objects(data):
    """Return the classes and functions that a pickle refers to, by module."""
    found = []

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            found.append((module, super().find_class(module, name)))
            return found[-1][1]

    Recorder(io.BytesIO(data)).load()
    return found


@pytest.mark.parametrize(
    "path",
    sorted(HERE.glob("format_*/*.pickle")),
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_frozen_pickle_carries_on(path):
    resume = CASES[path.stem][1]
    recorded = json.loads(path.with_suffix(".json").read_text())
    assert_allclose(
        resume(pickle.loads(path.read_bytes())), recorded, rtol=1e-7, atol=1e-10
    )


@pytest.mark.parametrize("name", CASES)
def test_new_pickle_names_only_public_classes_and_survives_joblib(name, tmp_path):
    make, resume = CASES[name]
    model = make()
    for module, item in named_objects(pickle.dumps(model)):
        if module.startswith("skherd"):
            assert item in PUBLIC_CLASSES
            assert "._" not in module
        assert not module.startswith("numpy.random")
    joblib.dump(model, tmp_path / "model")
    assert_allclose(resume(joblib.load(tmp_path / "model")), resume(model), rtol=1e-12)


def test_every_case_and_every_public_class_is_frozen():
    paths = list(HERE.glob(f"format_{FORMAT}/*.pickle"))
    assert {path.stem for path in paths} == set(CASES)
    frozen = {item for path in paths for _, item in named_objects(path.read_bytes())}
    assert not PUBLIC_CLASSES - frozen


@pytest.mark.parametrize(
    "kind", sorted(PUBLIC_CLASSES, key=repr), ids=lambda kind: kind.__name__
)
def test_a_newer_format_is_refused(kind):
    assert issubclass(kind, Stored)
    with pytest.raises(ValueError, match=f"format {FORMAT + 1}.*Upgrade skherd"):
        kind.__new__(kind).__setstate__({"_format": FORMAT + 1})


def freeze():
    folder = HERE / f"format_{FORMAT}"
    folder.mkdir(exist_ok=True)
    for name, (make, resume) in CASES.items():
        if not (path := folder / f"{name}.pickle").exists():
            model = make()
            path.write_bytes(pickle.dumps(model, protocol=4))
            path.with_suffix(".json").write_text(
                json.dumps(resume(model).tolist()) + "\n"
            )


if __name__ == "__main__":
    freeze()
