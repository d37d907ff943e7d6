"""The examples in the manual."""

import re

from support.places import ROOT, execute


def examples(page, language):
    text = (ROOT / "docs" / page).read_text()
    found = re.findall(rf"^```{language}\n(.*?)^```", text, re.S | re.M)
    assert found, f"{page} has no {language} example"
    return found


def shell(script, **options):
    return execute("bash", "-euo", "pipefail", "-c", script, **options)
