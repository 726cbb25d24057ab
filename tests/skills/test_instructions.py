import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from prefect_skillweaver import Library
from prefect_skillweaver.errors import NotSentError, UnknownSkillError
from prefect_skillweaver.skills.front_matter import split

DRAIN = "---\nname: drain\ndescription: Drain a node.\n---\n# Steps\n\n---\nCordon it.\n"


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "skills/ops/drain/SKILL.md"
        path.parent.mkdir(parents=True)
        path.write_bytes(content.encode())
        return Library(tmp_path / "skills")

    return load


@pytest.mark.parametrize(
    "content",
    [
        DRAIN,
        "\ufeff" + DRAIN.replace("\n", "\r\n"),
        "\n" + DRAIN.replace("---\n", "---  \n", 2),
        DRAIN.replace("Drain a node.", ">-\n  Drain a\n  node."),
        DRAIN.replace("Drain a node.", "|\n  Drain a node."),
        DRAIN.replace("Drain a node.", "Drain a\n  node.\n# a comment"),
        DRAIN.replace("Drain a node.", '"Drain a node."  # a comment'),
        DRAIN.replace("description: ", "Description:\t"),
        DRAIN.replace("name: drain\n", ""),
    ],
)
def test_each_way_of_writing_it_gives_the_same_skill(load, content):
    library = load(content)
    skill = library.get("skills/ops/drain")
    assert (skill.name, skill.description, skill.body) == ("drain", "Drain a node.", "# Steps\n\n---\nCordon it.")
    assert (skill.kind, skill.category, skill.policy.read_only) == ("instructions", "ops", False)
    assert not library.problems


@pytest.mark.parametrize(
    "text", ["Rotate keys: staging first", "Post to #alerts", "[Beta] Drain", '"Drain" a node', "*Drain* it", "no"]
)
def test_a_description_that_is_not_yaml_is_taken_as_written(load, text):
    assert load(DRAIN.replace("Drain a node.", text)).get("drain").description == text


@given(st.text(st.characters(codec="utf-8"), max_size=200), st.sampled_from(['"', "'", None]))
def test_a_description_written_by_a_yaml_library_survives(text, style):
    head = yaml.safe_dump({"description": text, "name": "x"}, default_style=style)
    assert split(f"---\n{head}---\n")[0]["description"].prose().split() == text.split()


@pytest.mark.parametrize(
    "written",
    ["Read Bash(git add:*)", "Read, Bash(git add:*)", '[Read, "Bash(git add:*)"]', "\n- Read\n- Bash(git add:*)"],
)
def test_allowed_tools_in_any_form(load, tmp_path, written):
    skill = load(DRAIN.replace("name:", f"allowed-tools: {written}\nname:")).get("drain")
    assert (skill.allowed_tools, skill.folder) == (("Read", "Bash(git add:*)"), tmp_path / "skills/ops/drain")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("# Drain\n", "line 1: it has no front matter"),
        ("", "line 1: it has no front matter"),
        ("---\nname: drain\n# Drain", "line 1: its front matter does not end"),
        ("---\nname: drain\ndescription:\n---\n", "line 3: it has no description"),
        ('---\nname: drain\ndescription: "Drain\n---\n', 'line 3: the " after `description:` is never closed'),
        ("---\ndescription: a\ndescription: b\n---\n", "line 3: `description` is given twice"),
        ("---\ndescription: " + "[" * 50_000 + "\n---\n", "line 2"),
        (DRAIN + "x" * (1 << 20), "larger than"),
    ],
    ids=range(8),
)
def test_a_skipped_file_is_listed_with_its_line_and_costs_no_other(load, write, content, cause):
    write("skills/good/SKILL.md", DRAIN)
    library = load(content)
    [problem] = library.problems
    assert "drain/SKILL.md" in problem.message
    assert cause in problem.message
    assert list(library.skills) == ["skills/good"]


def test_folders_as_people_keep_them(write, tmp_path):
    for name in ["a/drain/SKILL.md", ".curated/drain/skill.md", "node_modules/x/SKILL.md", "b/SKILL.md.txt"]:
        write(f"skills/{name}", DRAIN)
    write("skills/a/drain/scripts/run.py", "raise SystemExit")
    write("skills/validate.py", "raise SystemExit")
    (tmp_path / "skills/linked").symlink_to(write("shared/one/SKILL.md", DRAIN).parent)
    (tmp_path / "skills/a/loop").symlink_to(tmp_path / "skills")
    library = Library(tmp_path / "skills")
    assert list(library.skills) == ["skills/.curated/drain", "skills/a/drain", "skills/linked"]
    misnamed, script = library.problems
    assert "rename it to SKILL.md" in misnamed.message
    assert "validate.py" in script.message
    assert "not imported" in script.message
    with pytest.raises(UnknownSkillError, match="ambiguous"):
        library.get("drain")


def test_one_skill_may_be_named_by_its_folder_or_its_file(write):
    path = write("drain/SKILL.md", DRAIN)
    assert list(Library(path).skills) == list(Library(path.parent).skills) == ["drain/drain"]


def test_calling_one_without_a_model_is_refused_in_plain_words(load, call):
    with pytest.raises(NotSentError, match=r"language model.*\[llm\]"):
        call(load(DRAIN), "drain")


def test_the_built_in_skills_are_found_by_id_only_and_start_nothing(write, tmp_path):
    servers = write("mcp.json", json.dumps({"mcpServers": {"s": {"command": "no-such-command"}}}))
    assert Library(servers).get("llm/ask").policy.read_only
    assert "llm/ask" not in Library(servers).skills
    assert Library(write("llm.py", "def ask(): ...")).get("llm/ask").kind == "python"
