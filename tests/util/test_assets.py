import shutil

import pytest

from cml_robot.errors import CmlError
from cml_robot.util import assets


def test_checkout_has_the_shipped_files():
    assert assets.asset_path("sim/robots/panda.yaml").is_file()


@pytest.mark.parametrize(
    "packages",
    ["lib/python3.10/site-packages", "lib/python3/dist-packages", "."],
    ids=["venv", "deb", "target"],
)
def test_installed_copy_finds_its_own_share_folder(tmp_path, monkeypatch, packages):
    prefix = tmp_path / "inner"
    for root in (tmp_path, prefix):
        (root / "share/cml_robot/sim").mkdir(parents=True)
        (root / "share/cml_robot/package.xml").touch()
    monkeypatch.setattr(assets, "__file__", str(prefix / packages / "cml_robot/util/assets.py"))
    assert assets.asset_path("sim") == prefix / "share/cml_robot/sim"

    for root in (tmp_path, prefix):
        shutil.rmtree(root / "share")
    with pytest.raises(CmlError, match="not installed"):
        assets.asset_path("sim")


def test_data_home_follows_the_environment(home, monkeypatch):
    assert assets.data_home() == home
    monkeypatch.setenv("CML_ROBOT_HOME", "")
    assert assets.data_home().name == "cml_robot"
