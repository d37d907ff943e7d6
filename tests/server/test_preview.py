"""What the preview serves. test_access.py has who may see it."""

import io
import itertools
import re

import numpy as np
from PIL import Image
from support.serving import previewing, wait_until
from support.videos import JPEGS


def assert_is_drawn(jpeg):
    shown = np.asarray(Image.open(io.BytesIO(jpeg)))
    assert shown.shape == (32, 64, 3)
    assert shown[..., 1].max() > 100  # Something is drawn on the red and black.


def test_each_live_source_has_a_view(spotter, device):
    with previewing(spotter, device, JPEGS[9:10], JPEGS[3:4]) as (preview, urls):
        wait_until(lambda: sum(one["rate"] > 0 for one in preview.get("/sources").json) == 2)
        sources = preview.get("/sources").json
        assert {source["source"] for source in sources} == set(urls)
        assert all(source["objects"] == {"class 0": 1} for source in sources)
        assert sources[1]["frames"] > 1

        assert_is_drawn(wait_until(lambda: preview.get("/frame/1").body))
        assert preview.get("/frame/2").status == 204
        for path in "/other", "/frame/", "/frame/-1", "/stream/256", "/stream/0x":
            assert preview.get(path).status == 404

        with preview.connect() as connection:
            connection.request("GET", "/stream/0")
            stream = connection.getresponse()
            assert stream.getheader("Content-Type").startswith("multipart/x-mixed-replace")
            for _ in range(2):
                heading = b"".join(itertools.takewhile(bytes.strip, stream))
                assert_is_drawn(stream.read(int(re.search(rb"Content-Length: (\d+)", heading)[1])))
                assert stream.readline() == b"\r\n"
