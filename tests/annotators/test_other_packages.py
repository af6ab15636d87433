"""A kind from another package, which is the example in docs/annotators.md."""

import shutil
import subprocess
import sys

import pytest

import cefrflow
from cefrflow.errors import ConfigError
from cefrflow.models import kinds
from cefrflow.privacy.forget import forget
from support import ROOT
from support.project import anywhere_under

PACKAGE = ROOT / "tests/support/longest_word"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    offline = "--no-index", "--no-deps", "--no-build-isolation", "--quiet"
    source = shutil.copytree(PACKAGE, folder / "source")
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "--target", folder / "site", source], check=True)
    (broken := folder / "site/broken-1.dist-info").mkdir()
    (broken / "METADATA").write_text("Name: broken\n")
    (broken / "entry_points.txt").write_text(f"[{kinds.GROUP}]\nbroken = not_there:Broken\n")
    return folder / "site"


@pytest.fixture
def installed(site, monkeypatch):
    monkeypatch.syspath_prepend(site)
    kinds._paths.cache_clear()
    yield
    kinds._paths.cache_clear()


def test_it_works_in_the_library_and_a_broken_package_harms_only_itself(installed):
    rows = cefrflow.load("longest_word", long=4).annotate(["Vi bor i Tallvägen", " "]).to_pylist()
    assert [(row["longest"], row["long_share"], row["flags"]) for row in rows] == [
        ("Tallvägen", 0.25, []),
        (None, None, ["empty"]),
    ]
    with pytest.raises(ConfigError, match="broken cannot be imported"):
        cefrflow.load("broken")
    assert list(kinds.trainers()) == ["prototype", "band", "features", "probe"]


@pytest.mark.slow
def test_its_columns_are_stored_published_and_erased_and_its_settings_define_them(installed, project):
    def night(**settings):
        project.configure(annotators={"words": {"kind": "longest_word", **settings}}).run()
        return project.computed, sorted((row["longest"], row["long_share"]) for row in project.rows("words"))

    project.write("a.csv", ["Bor på Tallvägen i", "En hund"])
    assert night() == (2, [("Tallvägen", 0.25), ("hund", 0)])
    assert night(batch_tokens=9)[0] == 0
    assert night(long=4) == (2, [("Tallvägen", 0.25), ("hund", 0.5)])
    assert "| longest | `string` | The longest word |" in (project.dataset / "README.md").read_text()
    forget(project.pipeline, ids=[row["id"] for row in project.rows("words") if row["longest"] != "hund"])
    assert anywhere_under(project.folder / "data", "Tallv") == []


def test_a_setting_must_say_whether_it_defines_the_result(installed):
    class Careless(kinds.kind_named("longest_word")):
        defining = ("max_tokens", "precision")

    with pytest.raises(ConfigError, match="must list long"):
        Careless()


def test_the_docs_show_this_package():
    shown = (ROOT / "docs/annotators.md").read_text()
    assert (PACKAGE / "longest_word.py").read_text() in shown
    assert (PACKAGE / "pyproject.toml").read_text().partition("\n\n")[2] in shown
