import random

import pytest

from kernelfold.errors import UsageError
from kernelfold.files import decode, open_text, replacing

WESTERN = "äöüßéèñçøåÆµ°±×€“”–"
ELSEWHERE = "漢字кириллицаλ₂😀"


def table(rng, letters):
    words = [
        "".join(rng.choices("abcxyz_019" + letters, k=rng.randint(1, 9))) for _ in range(rng.randint(1, 6))
    ]
    return "Name,Time\n" + "".join(f"{word},0.5\n" for word in words)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_short_unicode_files_are_read_back(encoding):
    rng = random.Random(encoding)
    for _ in range(150):
        text = table(rng, rng.choice(["", rng.choice(WESTERN), WESTERN, WESTERN + ELSEWHERE]))
        assert decode(text.encode(encoding), "file").text == text


def test_short_windows_files_are_read_back():
    rng = random.Random(0)
    for _ in range(300):
        text = table(rng, rng.choice(WESTERN))
        assert decode(text.encode("cp1252"), "file").text == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_the_first_accent_may_come_late_in_a_long_file(tmp_path, encoding):
    text = "a,1\n" * 50_000 + "größe,2\n" * 20_000
    (tmp_path / "long.csv").write_bytes(text.encode(encoding))
    with open_text(tmp_path / "long.csv") as file:
        assert file.read() == text


def test_a_stray_zero_does_not_make_a_file_utf_16():
    text = "Name,Time\n" * 20 + "a\0,12\n"
    assert len(text) % 2 == 0 and decode(text.encode(), "file").text == text


def test_a_binary_file_is_refused():
    with pytest.raises(UsageError, match="x.csv is not a text file"):
        decode(b"\x7fELF\2\1\1" + bytes(40), "x.csv")


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "kept").write_text("old")
    with pytest.raises(ZeroDivisionError), replacing(tmp_path / "kept") as aside:
        aside.write_text("new")
        raise ZeroDivisionError
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
