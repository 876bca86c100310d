import subprocess
import sys

import attrs
import pytest

import tnframe
from tnframe.core.registry.discovery import installed_offers

PLUGIN = """
import tnframe

@tnframe.hookimpl
def tnframe_components():
    return [tnframe.Component("architecture", {name!r}, "tnframe_plugins.architectures.tr:Ring")]
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(package, source):
        (tmp_path / f"{package}.py").write_text(source)
        info = tmp_path / f"{package}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Name: {package}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[tnframe]\nplugin = {package}\n")
        monkeypatch.syspath_prepend(tmp_path)
        installed_offers.cache_clear()

    yield install
    installed_offers.cache_clear()


def test_a_broken_plugin_harms_no_other(install):
    install("broken_plugin", "raise RuntimeError('boom')")
    install("sound_plugin", PLUGIN.format(name="loop"))
    with pytest.warns(UserWarning, match=r"broken_plugin.*boom"):
        assert {"loop", "mps"} <= set(tnframe.architectures.names())


def test_a_name_claimed_twice_needs_its_package(install):
    install("rival", PLUGIN.format(name="mps"))
    with pytest.raises(tnframe.PluginError, match="rival/mps"):
        tnframe.architectures.create("mps")
    assert type(tnframe.architectures.create("rival/mps")).__name__ == "Ring"
    assert type(tnframe.architectures.create("tnframe/mps")).__name__ == "Chain"


@pytest.mark.parametrize(("contract", "older"), [(0, "dated_0"), (2, "tnframe")])
def test_another_contract_is_explained(install, contract, older):
    source = PLUGIN.format(name="loop").replace('Ring"', f'Ring", contract={contract}')
    install(f"dated_{contract}", source)
    with pytest.raises(
        tnframe.PluginError, match=f"version {contract} of the plugin contract.*package {older}"
    ):
        tnframe.architectures.create("loop")
    assert tnframe.architectures.describe(tnframe.architectures.create("tr"))["name"] == "tr"


def test_only_a_plugin_class_can_be_registered():
    with pytest.raises(TypeError, match=r"subclass of tnframe\.Architecture"):
        tnframe.architectures.register("count", CountBonds)


def test_unknown_names_and_options_get_a_hint():
    with pytest.raises(ValueError, match=r"Unknown architecture 'tnn'. Did you mean 'ttn'"):
        tnframe.architectures.create("tnn")
    with pytest.raises(ValueError, match=r"no option 'bond'.*bond_dim"):
        tnframe.architectures.create("ttn", bond=3)


def test_a_description_holds_every_option_and_no_import_path():
    tree = tnframe.architectures.create("ttn", bond_dim=[2, 3])
    record = tnframe.architectures.describe(tree)
    assert record["options"] == attrs.asdict(tree) | {"bond_dim": [2, 3]}
    assert "tnframe_plugins" not in str(record)
    assert tnframe.architectures.restore(record) == tree


def test_listing_imports_no_numerics():
    code = "import sys, tnframe; tnframe.architectures.names(); print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@attrs.frozen
class CountBonds(tnframe.Analysis):
    requires = (tnframe.TREE,)
    factor: int = 1

    def run(self, model):
        return self.factor * len(model.layers[-1].bond_dims)


def test_analyze_parts_options_from_inputs_and_checks_requirements():
    from tests.models import sequential

    assert tnframe.analyze(CountBonds(), model=sequential("mps"), factor=2) == 10
    with pytest.raises(ValueError, match="needs a network that is a plain tree"):
        tnframe.analyze(CountBonds(), model=sequential("tr"))
    with pytest.raises(ValueError, match="contracted exactly, without `max_bond`"):
        tnframe.analyze(CountBonds(), model=sequential("peps", max_bond=2))
