import json

import pytest
from support.places import besra


@pytest.fixture
def score(tmp_path):
    """Runs besra eval in the test's folder. Gives the figures, or the message of a failure."""

    def run(*words, expect=0, cwd=tmp_path, **options):
        done = besra("eval", "--json", *words, cwd=cwd, expect=expect, **options)
        return done.stderr if expect else json.loads(done.stdout) | {"said": done.stderr}

    return run


@pytest.fixture
def write(tmp_path):
    """Writes a text file there. A list becomes lines of JSON."""

    def run(name, content):
        if isinstance(content, list):
            content = "".join(json.dumps(line) + "\n" for line in content)
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)

    return run
