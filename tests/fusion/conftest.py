import pytest
from fusing import encoded, photo


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    """Eight files of the kinds that a folder of photos has."""
    folder = tmp_path_factory.mktemp("photos")
    contents = {
        "full.jpg": encoded(photo(0), subsampling=0),
        "half.jpg": encoded(photo(1), subsampling=2),
        "wide.jpg": encoded(photo(2), subsampling=1, optimize=True, restart_marker_blocks=3),
        "grey.jpg": encoded(photo(3, grey=True)),
        "progressive.jpg": encoded(photo(4), progressive=True),
        "colour.png": encoded(photo(5), "PNG"),
        "grey.png": encoded(photo(6, grey=True), "PNG"),
        "inks.jpg": encoded(photo(7).convert("CMYK")),
    }
    for name, data in contents.items():
        (folder / name).write_bytes(data)
    return [str(folder / name) for name in contents]
