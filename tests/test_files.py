import random
import tracemalloc

import pytest

from kernelfold.errors import UsageError
from kernelfold.files import decode, encoding_of, replacing
from kernelfold.results.sheet import SheetFile

WESTERN = "äöüßéèñçøåÆµ°±×€“”–"
ELSEWHERE = "漢字кириллицаλ₂😀"


def table(rng, letters):
    words = [
        "".join(rng.choices("abcxyz_019" + letters, k=rng.randint(1, 9))) for _ in range(rng.randint(1, 6))
    ]
    return "Name,Time\n" + "".join(f"{word},0.5\n" for word in words)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_short_unicode_files_are_read_back(encoding):
    rng = random.Random(encoding)
    for _ in range(150):
        text = table(rng, rng.choice(["", rng.choice(WESTERN), WESTERN, WESTERN + ELSEWHERE]))
        assert decode(text.encode(encoding)).text == text


def test_short_windows_files_are_read_back():
    rng = random.Random(0)
    for _ in range(300):
        text = table(rng, rng.choice(WESTERN))
        assert decode(text.encode("cp1252")).text == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_the_first_accent_may_come_late_in_a_long_file(tmp_path, encoding):
    text = "a,1\n" * 50_000 + "größe,2\n" * 20_000
    (tmp_path / "long.csv").write_bytes(f"Name,Time\n{text}".encode(encoding))
    rows = SheetFile(tmp_path / "long.csv", ["Name"], [], []).rows()
    assert "".join(f"{name},{time}\n" for name, time in rows) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("before", [2**15 - 2, 2**16 - 2])
def test_a_letter_may_lie_across_two_blocks(tmp_path, encoding, before):
    text = "a" * before + "😀" + "b" * 2**17 + "ø"
    (tmp_path / "x.csv").write_bytes(text.encode(encoding))
    assert (tmp_path / "x.csv").read_text(encoding_of(tmp_path / "x.csv")) == text


def test_a_large_file_is_not_held_in_memory(tmp_path):
    (tmp_path / "x.csv").write_text("Name,Time\n" + "a,1\n" * 5_000_000 + "größe,2\n", "utf-8")
    decode(b"imports the library")
    tracemalloc.start()
    try:
        SheetFile(tmp_path / "x.csv", ["Name"], [], [])
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()


def test_a_stray_zero_does_not_make_a_file_utf_16():
    text = "Name,Time\n" * 20 + "a\0,12\n"
    assert len(text) % 2 == 0 and decode(text.encode()).text == text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\x7fELF\2\1\1" + bytes(40), "not text"),
        (b"PK\3\4" + bytes(40), "a workbook"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(40), "a workbook"),
        ("Name,Time\na,1\n".encode("utf-16-le"), "UTF-16 with no byte-order mark"),
    ],
)
def test_what_is_no_text_is_refused_with_its_cause(tmp_path, content, cause):
    (tmp_path / "x.csv").write_bytes(content)
    with pytest.raises(UsageError, match=f"x.csv is .*{cause}"):
        SheetFile(tmp_path / "x.csv", ["Name"], [], [])


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "kept").write_text("old")
    with pytest.raises(ZeroDivisionError), replacing(tmp_path / "kept") as aside:
        aside.write_text("new")
        raise ZeroDivisionError
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
