import re

import numpy as np
import pytest


@pytest.fixture
def image(command, tmp_path):
    """The samples that the command finds in a file, whatever it is called."""

    def read(content, name="Ünï code.DAT", view="image"):
        if content is not None:
            (tmp_path / name).write_bytes(content)
        status, stdout, stderr = command(name, "--view", view, "-o", "out.npy", "--overwrite")
        assert (status, stdout, re.sub(".* dropped; .*\n", "", stderr)) == (0, "", "")
        return np.load("out.npy")

    return read
