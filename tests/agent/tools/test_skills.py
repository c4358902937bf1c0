import re
import secrets
import shutil

import pytest

from agent.tools.builtin import sandbox
from agent.tools.builtin.skills import MAX_LISTED

TROUBLE = sandbox.find_problem(True)
needs_sandbox = pytest.mark.skipif(bool(TROUBLE), reason=str(TROUBLE))
needs_python = pytest.mark.skipif(
    not shutil.which("python3", path="/usr/local/bin:/usr/bin"), reason="needs the system's python3"
)
HEADER = "---\ndescription: Brew tea.\n---\n"


async def opened(bench, **args):
    return (await bench.call("open_skill", {"name": "tea", **args})).content


async def output(bench, command, **options):
    return (await bench.json("terminal", {"command": command}, **options))["output"]


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


async def test_only_a_skills_name_and_description_are_in_the_prompt(bench):
    assert bench.load().prompt_for(bench.owner) == ""
    assert "open_skill" not in await bench.offered()
    bench.write("skills/tea/SKILL.md", "---\nname: tea\ndescription: >\n  Brew\n  tea.\n---\nBoil.")
    bench.write("skills/tea/more.md", "Steep.")
    bench.write("skills/bad/SKILL.md", "No header")
    bench.write(".env", "private")
    box = bench.load()
    assert box.prompt_for(bench.owner).endswith("\n- tea: Brew tea.")
    assert box.prompt_for(bench.caller("web")) == ""
    assert any(problem.startswith("skills/bad") for problem in box.problems)
    assert (await bench.call("open_skill", {"name": "tea"})).content.endswith("Boil.")
    assert (await bench.call("open_skill", {"name": "tea", "file": "more.md"})).content == "Steep."
    assert "outside" in await bench.error("open_skill", {"name": "tea", "file": "../../.env"})


@pytest.mark.parametrize("description", ["Use when: tea is wanted", "2026-13-45"])
async def test_a_skill_loads_although_strict_yaml_refuses_its_description(bench, description):
    bench.write("skills/tea/SKILL.md", f"---\nname: tea\ndescription: {description}\n---\nBoil.")
    assert bench.load().prompt_for(bench.owner).endswith(f"- tea: {description}")


async def test_opening_a_skill_lists_its_files(bench):
    bench.write("skills/tea/SKILL.md", HEADER)
    bench.load()
    assert await opened(bench) == HEADER
    for name in ("scripts/deep/brew.py", "notes.md", ".git/HEAD", "scripts/__pycache__/brew.pyc"):
        bench.write(f"skills/tea/{name}", name)
    assert f"Files:\nSKILL.md\nnotes.md\nscripts/deep/brew.py\n\n{HEADER}" in await opened(bench)
    assert await opened(bench, file=str(bench.home / "skills/tea/notes.md")) == "notes.md"


async def test_a_long_list_is_cut_says_so_and_keeps_the_scripts(bench):
    bench.write("skills/tea/SKILL.md", HEADER)
    bench.write("skills/tea/scripts/brew.py", "")
    for number in range(MAX_LISTED + 5):
        bench.write(f"skills/tea/fonts/{number}.ttf", "")
    bench.load()
    assert "SKILL.md\nfonts/\nscripts/brew.py\n[The list is cut" in await opened(bench)
    *fonts, last = (await opened(bench, file="fonts/")).splitlines()
    assert (len(fonts), fonts[0]) == (MAX_LISTED, "fonts/0.ttf")
    assert "cut: 5 more" in last


@needs_python
@pytest.mark.parametrize("confined", [pytest.param(True, marks=needs_sandbox), False])
@pytest.mark.parametrize("place", ["skills/tea", "../my skills/tea"])
async def test_scripts_run_the_way_that_the_model_is_told(bench, monkeypatch, confined, place):
    if not confined:
        monkeypatch.setattr(sandbox, "find_problem", lambda network: "bubblewrap is not installed")
    folder = bench.write(f"{place}/SKILL.md", HEADER).parent
    if place != "skills/tea":
        link(bench.home / "skills/tea", folder)
    bench.write(f"{place}/assets/kind.txt", "green")
    bench.write(f"{place}/core/pot.py", "SIZE = 'large'")
    bench.write(f"{place}/scripts/water.py", "HEAT = 'hot'")
    script = """
        import pathlib, subprocess, sys
        from core.pot import SIZE
        from water import HEAT
        kind = (pathlib.Path(__file__).parents[1] / "assets/kind.txt").read_text()
        pathlib.Path(sys.argv[1]).write_text(f"{SIZE} {HEAT} {kind}")
        subprocess.run(["python", "-m", "scripts.water"], check=True)
    """
    bench.write(f"{place}/scripts/brew.py", script)
    bench.load(terminal={"unconfined": True})
    [example] = re.findall(r"(?m)^PYTHONPATH=.*", await opened(bench))
    assert await output(bench, f"{example.replace('SCRIPT', 'scripts/brew')} cup.txt") == ""
    assert (bench.workspace / "cup.txt").read_text() == "large hot green"


@needs_sandbox
@pytest.mark.parametrize("workspace", ["workspace", ".."])
async def test_commands_read_the_skills_and_nothing_else_of_the_home(bench, monkeypatch, workspace):
    secret = secrets.token_hex()
    skill = bench.write("skills/tea/SKILL.md", HEADER)
    shared = bench.write("skills/shared/cups.txt", "two cups")
    env, key = bench.write(".env", secret), bench.write("skills/tea/key", secret)
    monkeypatch.setenv("TEA_KEY_FILE", str(key))
    link(bench.home / "skills/tea/env", env)
    link(bench.home / "skills/tea/up", "../..")
    link(bench.home / "skills/home", bench.home)
    bench.load(workspace=workspace)
    paths = ("tea/env", "tea/up/.env", "home/.env", "../.env", "tea/key")
    text = await output(bench, f"cd {bench.home}/skills; cat {shared} {' '.join(paths)}")
    assert "two cups" in text
    assert secret not in text
    assert "Read-only file system" in await output(bench, f"echo changed > {skill}")
    for file in ("env", "up/.env", "up", "key"):
        assert await bench.error("open_skill", {"name": "tea", "file": file})


@pytest.mark.parametrize("target", [".", "..", "workspace"])
async def test_a_skill_that_would_show_the_home_or_the_workspace_is_refused(bench, target):
    link(bench.home / "skills/tea", bench.write(f"{target}/SKILL.md", HEADER).parent)
    assert any("skills/tea: it links to" in problem for problem in bench.load().problems)
    assert "open_skill" not in await bench.offered()


@needs_sandbox
async def test_a_skill_in_the_workspace_is_not_mounted_once_it_has_become_a_link(bench):
    secret = secrets.token_hex()
    bench.write(".env", secret)
    folder = bench.write("workspace/tea/SKILL.md", HEADER).parent
    link(bench.home / "skills/tea", folder)
    bench.load()
    assert await output(bench, f"cat {folder}/SKILL.md") == HEADER
    assert await output(bench, "mv tea old; ln -s .. tea") == ""
    assert "No such file" in await output(bench, "cat tea/.env")


@needs_sandbox
async def test_commands_see_the_skills_only_with_that_toolset(bench):
    skill = bench.write("skills/tea/SKILL.md", HEADER)
    bench.load()
    for toolsets, expected in [(["terminal"], "No such file"), (["terminal", "skills"], HEADER)]:
        guest = bench.caller(*toolsets, owner=False, user="ann")
        assert expected in await output(bench, f"cat {skill}", caller=guest)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1251"])
async def test_a_skill_is_read_however_an_editor_saved_it(bench, encoding):
    text = "---\ndescription: Заварить чай.\n---\nВскипятите воду."
    bench.write("skills/tea/SKILL.md", "").write_bytes(text.encode(encoding))
    assert bench.load().prompt_for(bench.owner).endswith("- tea: Заварить чай.")
    assert await opened(bench) == text
