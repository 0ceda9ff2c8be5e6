import pytest

import mlesuite as ms


@pytest.fixture
def read(tmp_path):
    """`read_table` of a file with this content."""

    def read(content, **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return ms.read_table(path, **options)

    return read
