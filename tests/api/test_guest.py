"""The library inside a host program that has its own locale, and runs out of memory."""

import pytest
from support.cmocka import run_cmocka
from support.places import execute


@pytest.fixture(scope="module")
def comma_locale(tmp_path_factory):
    folder = tmp_path_factory.mktemp("locales")
    execute("localedef", "-i", "de_DE", "-f", "UTF-8", folder / "de_DE.UTF-8")
    return {"LOCPATH": str(folder)}


def test_as_a_guest(device, comma_locale):
    run_cmocka("test_host", device, env=comma_locale | {"ASAN_OPTIONS": "detect_leaks=1"})
