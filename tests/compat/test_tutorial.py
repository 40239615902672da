"""The tutorial's commands, in a reader's order."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
PAGE = (CHECKOUT / "docs/tutorial.md").read_text()
#: These make fewer repeats than a reader would want, to keep the test short.
SHORTER = {
    "kernelfold run": "kernelfold run -r 2 --budget 2",
    "kernelfold advise": "kernelfold advise --budget 30",
}


def blocks(text):
    return re.findall(r"```(\w*)\n(.*?)```", text, re.S)


@pytest.mark.matrix("the manual's examples")
def test_the_tutorial_leads_from_a_script_to_shipping(tmp_path, environment):
    script, said = tmp_path / "blur.py", {}
    script.touch()
    environment = environment | {"PATH": f"{Path(sys.executable).parent}:{environment['PATH']}"}
    for language, text in blocks(PAGE):
        if language == "python":
            script.write_text(text + script.read_text())
            script = tmp_path / "blur32.py"
        for line in text.splitlines() if language == "sh" else ():
            name = " ".join(line.split()[:2])
            report = {"KERNELFOLD_REPORT": str(tmp_path / "report")} if name == "python blur32.py" else {}
            ended = subprocess.run(
                line.replace(name, SHORTER.get(name, name)),
                shell=True,
                cwd=tmp_path,
                env=environment | report,
                capture_output=True,
                text=True,
            )
            said[name] = said.get(name, "") + ended.stdout + ended.stderr
            assert ended.returncode == ("sanitize slip.py" in line), said[name]

    for shown in re.findall(r"^  \d\. .*", PAGE, re.M):
        assert shown in said["kernelfold profile"]
    assert re.search(r"float64 operations.* 0 .*PASS", said["kernelfold compare"], re.S)
    assert "Kernels are" in said["kernelfold advise"]
    assert re.search(r"JIT against AOT on blur32: kernels .* output matches AOT's", said["kernelfold run"])
    assert "JIT+cache" in said["kernelfold run"] and list(tmp_path.glob("plots/*break-even*.png"))
    assert "No finding in 100 launches" in said["kernelfold sanitize"]
    assert next(text for _, text in blocks(PAGE) if text.startswith("error")) in said["kernelfold sanitize"]
    [shipped] = json.loads((tmp_path / "report").read_text())["specializations"]
    assert shipped["folded"].keys() == {"image", "radius", "thread order"}


def test_the_readme_and_the_tutorial_show_the_example_as_it_is():
    def first_code(page):
        return next(text for language, text in blocks(page) if language == "python")

    example = (CHECKOUT / "examples/blur.py").read_text()
    # The tutorial shows all of it, so that the line numbers hold for a reader who pastes it.
    assert first_code(PAGE) == example
    assert first_code((CHECKOUT / "README.md").read_text()) in example
