import json

import pytest

from kernelfold.backends.detect import device_name
from kernelfold.errors import UsageError
from kernelfold.runtime import session
from kernelfold.runtime.tunables import parameter


@pytest.fixture
def saved(tmp_path, monkeypatch):
    """Winners for two types on this processor, and one for another device."""
    here = device_name("cpu")
    winners = [
        {"device": here, "point": {"KF_TYPE": "f16"}, "parameters": {"KF_TILE": 16}},
        {"device": here, "point": {"KF_TYPE": "f32"}, "parameters": {"KF_TILE": 32}},
        {"device": "another", "point": {"KF_TYPE": "f64"}, "parameters": {"KF_TILE": 64}},
    ]
    path = tmp_path / "winners.json"
    path.write_text(json.dumps({"format": 1, "winners": winners}))
    monkeypatch.setenv("KERNELFOLD_TUNED", str(path))
    monkeypatch.setenv("KERNELFOLD_MACHINE", "cpu")
    monkeypatch.setattr(session, "tunables_used", {})
    return path


def test_the_variable_beats_the_winner_which_beats_the_default(saved, monkeypatch):
    assert parameter("KF_OTHER", 3, KF_TYPE="f16") == 3
    assert parameter("KF_TILE", 4, KF_TYPE="f16") == 16
    monkeypatch.setenv("KF_TILE", " 0 ")
    assert parameter("KF_TILE", 4, KF_TYPE="f16") == 0
    assert session.tunables_used == {"KF_OTHER": 3, "KF_TILE": 0}


def test_a_variable_can_choose_the_point(saved, monkeypatch):
    with pytest.raises(UsageError, match="choose one by giving KF_TYPE"):
        parameter("KF_TILE", 4)
    monkeypatch.setenv("KF_TYPE", "f32")
    assert parameter("KF_TILE", 4) == 32
    assert parameter("KF_TILE", 4, KF_TYPE="f16") == 16


def test_another_devices_winner_is_not_used(saved, capsys):
    assert parameter("KF_TILE", 4, KF_TYPE="f64") == 4
    assert "has no winner" in capsys.readouterr().err


def test_a_variable_must_be_an_integer(monkeypatch):
    monkeypatch.setenv("KF_TILE", "1.5")
    with pytest.raises(UsageError, match="KF_TILE must be an integer"):
        parameter("KF_TILE", 4)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        ("{", "not JSON"),
        ("[]", "no list of `winners`"),
        ('{"format": 2, "winners": []}', "format 2"),
        ('{"format": 1, "winners": [{"device": "d", "point": {}, "parameters": {"A": "1"}}]}', "integer"),
    ],
)
def test_a_bad_file_of_winners_is_refused(saved, content, message):
    saved.write_text(content) if content else saved.unlink()
    with pytest.raises(UsageError, match=f"winners.json: .*{message}"):
        parameter("KF_TILE", 4)
