import json
import subprocess
import sys

import numpy as np

import tnframe.testing


@tnframe.testing.parametrize_with_checks(package="tnframe-example")
def test_conformance(plugin, check):
    check(plugin)


def test_legendre_polynomials_are_orthonormal():
    gram = tnframe.featurizations.create("legendre", degree=3).gram
    np.testing.assert_allclose(gram, np.eye(4), atol=1e-12)


def test_the_command_trains_a_comb(tmp_path):
    options = "--architecture comb --featurization legendre --set degree=1 --epochs 20 --json"
    options += " --report page.html"
    command = [sys.executable, "-m", "tnframe", "train", "digits", *options.split()]
    assert json.loads(subprocess.check_output(command, cwd=tmp_path))["test_accuracy"] > 0.95
    assert "<h2>Saliency</h2>" in (tmp_path / "page.html").read_text("utf-8")
