import pytest
from support.picture_files import frames_of


@pytest.fixture
def read(tmp_path):
    """The pixels that Besra makes of a picture file's bytes."""

    def only_frame(data, *sample_range):
        (frame,) = frames_of(data, tmp_path, *sample_range)
        return frame

    return only_frame
