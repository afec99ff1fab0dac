import ipywidgets
import pytest

from icmodel.widgets._kit.cluster import LOADED
from icmodel.widgets._kit.explorer import Explorer


@pytest.fixture(autouse=True)
def _a_notebook_of_its_own():
    yield
    LOADED.files, LOADED.cluster = (), None
    Explorer._all.clear()
    Explorer._by_place.clear()
    ipywidgets.Widget.close_all()
