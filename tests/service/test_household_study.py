import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

from tests.support.manual import follow
from tests.support.service import VEILSTAT

pytestmark = pytest.mark.slow

PAGE = Path(__file__).parents[2] / "docs" / "households.md"
HOME = ["urbrur", "roof", "walls", "water", "electcon"]
KEYS = ["urbrur", "hhsize", "relat", "sex", "age", "hhcivil"]


@pytest.fixture(scope="module")
def followed(reference, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    shutil.copy(reference / "data" / "testdata.csv", folder)
    return folder, follow(PAGE, VEILSTAT.parent, folder)


def test_the_page_prints_what_it_shows(followed):
    for shown in re.findall(r"```text\n(.*?)```", PAGE.read_text(), re.DOTALL):
        assert shown in followed[1]


@pytest.mark.parametrize("name", ["notebook", "release"])
def test_the_file_has_its_labels_and_holds_against_housemates(followed, name):
    file = pd.read_spss(followed[0] / name / "data.sav")
    assert file.attrs["column_names_to_labels"]["relat"] == "Relationship to head"
    assert {*file["sex"].dropna()} == {"male", "female"}
    households = file.groupby("ori_hid")
    assert (households[HOME].nunique(dropna=False) == 1).all(axis=None)
    file["hhsize"] = households["ori_hid"].transform("size")
    classes = file.astype(str).fillna("")
    assert classes.groupby(KEYS[:2])["ori_hid"].nunique().min() >= 3
    assert classes.groupby(KEYS).size().min() >= 3
