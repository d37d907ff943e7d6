import contextlib

import pytest
from support import models
from support.serving import serving


@pytest.fixture(scope="session")
def served_model(tmp_path_factory):
    """The spotter, with two of Darknet's spellings among its names."""
    path = models.write_spotter(tmp_path_factory.mktemp("served"))
    path.with_suffix(".names").write_text('motorbike\n<b>"gr\u00fcn"\ntvmonitor\n', "utf-8")
    return path


@pytest.fixture(scope="session")
def servers(served_model):
    """One for each device, started when it is first needed."""
    started = {}
    with contextlib.ExitStack() as stack:

        def on(device):
            if device not in started:
                arguments = "-m", served_model, "--device", device, "--precision", "fp32"
                started[device] = stack.enter_context(serving(*arguments, "--threads", 2))
            return started[device]

        yield on


@pytest.fixture
def server(servers, device):
    return servers(device)
