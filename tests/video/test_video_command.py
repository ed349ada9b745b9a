"""What the command makes of videos."""

import json
import tarfile

import pytest

import headrace as hr
from headrace.__main__ import main
from videos import write


@pytest.fixture
def folder(tmp_path):
    for name in ("run/a.mp4", "run/b.mkv", "sit/c.avi"):
        (tmp_path / "videos" / name).parent.mkdir(parents=True, exist_ok=True)
        write(tmp_path / "videos" / name)
    return tmp_path / "videos"


@pytest.fixture
def report(capfd):
    def report(*arguments, code=0):
        capfd.readouterr()
        assert main([*map(str, arguments), "--json"]) == code
        return json.loads(capfd.readouterr().out)

    return report


@pytest.mark.parametrize(("part", "format"), [("", "video_folder"), ("run/a.mp4", "videos")])
def test_inspect_describes_videos_and_its_code_runs(part, format, folder, report):
    found = report("inspect", folder / part)
    assert found["format"] == format
    assert "(40, 64, 96, 3), 1.33 s at 30.00 fps, h264, 4 key frames" in str(found["samples"])
    exec(found["code"], names := {"hr": hr})
    first = next(iter(names["ds"]))
    assert (first if part else first[0]).shape == (16, 64, 96, 3)


def test_mpeg_ts_is_told_by_its_contents(report, tmp_path):
    assert report("verify", write(tmp_path / "a.ts"))["videos"] == 1


def test_verify_decodes_every_frame(folder, report, tmp_path):
    data = bytearray((folder / "run/a.mp4").read_bytes())
    (folder / "sit/cut.mp4").write_bytes(data[:-99])
    data[len(data) // 2 : len(data) // 2 + 600] = bytes(600)
    (folder / "sit/holed.mp4").write_bytes(data)
    assert hr.video.info(folder / "sit/holed.mp4")["num_frames"] == 40
    found = report("verify", folder, code=1)
    assert (found["records"], found["videos"], found["bad"]) == (5, 3, 2)
    assert [problem["file"][-9:] for problem in found["problems"]] == ["t/cut.mp4", "holed.mp4"]
    with tarfile.open(tmp_path / "shard.tar", "w") as shard:
        shard.add(folder / "run/b.mkv", "0.clip")
        shard.add(folder / "sit/holed.mp4", "1.mp4")
    found = report("verify", tmp_path / "shard.tar", code=1)
    assert (found["videos"], found["bad"]) == (1, 1)


def test_convert_embeds_the_files(folder, report, tmp_path):
    report("convert", folder, "-o", tmp_path / "out/train")
    (records,) = tmp_path.glob("out/train*")
    assert report("verify", records)["videos"] == 3


def test_view_shows_strips(folder, tmp_path):
    assert main(["view", str(folder), "-o", str(tmp_path / "page.html")]) == 0
    assert (tmp_path / "page.html").read_text().count('class="strip"') == 3
