import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from prefect_skillweaver import Library
from prefect_skillweaver.errors import LibraryError, RoutingError, UnknownSkillError
from prefect_skillweaver.router.index import SkillIndex
from prefect_skillweaver.router.keyword_cache import SMALLEST, cached_keywords
from prefect_skillweaver.router.keywords import KeywordIndex, name_words
from prefect_skillweaver.router.vector_cache import FILE_NAME
from prefect_skillweaver.skills.model import Skill

SKILLS = {
    "sendEmail": "Deliver a message to a mailbox.",
    "resize_image": "Change the dimensions of a picture.",
    "zq9_sync": "",
    "a": "주문 조회",
    "b": "배송 취소",
}


def index_of(descriptions, progress=None):
    skills = [Skill(f"s/{name}", name, "s", "catalog", text) for name, text in descriptions.items()]
    return SkillIndex(Library(*skills), progress)


def encoded(descriptions):
    """How many texts it takes to index these skills."""
    counts = [0]
    index_of(descriptions, lambda what, done, total: what == "Indexing skills" and counts.append(done)).search("photo")
    return counts[-1]


@pytest.mark.parametrize(
    ("text", "best"), [("make this photo smaller", "resize_image"), ("zq9", "zq9_sync"), ("주문을 조회해줘", "a")]
)
def test_skills_are_found_by_meaning_by_name_and_in_any_script(text, best):
    assert index_of(SKILLS).search(text)[0].skill.name == best


def test_a_large_library_is_searched_through_its_shortlist():
    index = index_of({f"tool{number}": "Count." for number in range(250)} | SKILLS)
    hits = index.search("shrink my photo", limit=3)
    assert (len(hits), hits[0].skill.name) == (3, "resize_image")


def test_candidates_are_the_only_skills_allowed():
    index = index_of(SKILLS)
    assert [hit.skill.id for hit in index.search("photo", candidates=["s/sendEmail"])] == ["s/sendEmail"]
    assert index.search("photo", candidates=[]) == []
    with pytest.raises(UnknownSkillError):
        index.search("photo", candidates=["s/missing"])


def test_evidence_has_a_row_a_text_and_a_column_a_skill():
    index = index_of(SKILLS)
    dense, keyword = index.evidence(["sending emails", "the"])
    assert dense.shape == keyword.shape == (2, 5)
    assert np.argwhere(keyword).tolist() == [[0, index.position["s/sendEmail"]]]


def test_only_what_changed_is_encoded_again():
    assert [encoded(SKILLS), encoded(SKILLS), encoded(SKILLS | {"a": "Reworded."})] == [5, 0, 1]


def test_a_damaged_index_is_rebuilt(home):
    vectors = index_of(SKILLS).vectors
    (home / FILE_NAME).write_bytes(b"damaged" * 1000)
    assert [encoded(SKILLS), encoded(SKILLS)] == [5, 0]
    assert np.allclose(index_of(SKILLS).vectors, vectors)


def test_a_damaged_vector_is_encoded_again(home):
    assert encoded(SKILLS) == 5
    with closing(sqlite3.connect(home / FILE_NAME)) as database, database:
        database.execute("UPDATE vectors SET vector = zeroblob(length(vector)) WHERE rowid = 1")
    assert [encoded(SKILLS), encoded(SKILLS)] == [1, 0]


def test_saved_keywords_score_the_same_and_are_rebuilt_if_damaged(home):
    documents = [f"tool {number} 주문" for number in range(SMALLEST)]
    expected = KeywordIndex.of(documents).scores(["7 주문"])
    for damage in [None, None, lambda data: data[:-200], lambda data: data[:500] + b"xxxx" + data[504:]]:
        if damage:
            [saved] = home.rglob("*.npz")
            saved.write_bytes(damage(saved.read_bytes()))
        assert np.array_equal(cached_keywords(documents, home).scores(["7 주문"]), expected)
    assert cached_keywords(["other", *documents[1:]], home).scores(["other"]).argmax() == 0


def test_processes_that_build_at_once_agree(tmp_path):
    catalog = tmp_path / "skills.jsonl"
    catalog.write_text("".join(f'{{"name": "t{number}"}}\n' for number in range(SMALLEST)))
    command = [sys.executable, "-m", "prefect_skillweaver", "search", "t7", "--json", "--skills", catalog]
    running = [subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) for _ in range(3)]
    for out, err in [process.communicate() for process in running]:
        assert (json.loads(out)["skills"][0], "Warning" in err) == ("t7", False)


def test_search_works_where_nothing_can_be_stored(tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("SKILLWEAVER_HOME", str(tmp_path / "file" / "home"))
    assert index_of(SKILLS).search("email")[0].skill.name == "sendEmail"
    assert "SKILLWEAVER_HOME" in caplog.text


def test_empty_input_is_refused():
    with pytest.raises(LibraryError, match="no skills"):
        index_of({})
    with pytest.raises(RoutingError, match="empty"):
        index_of(SKILLS).search(" ")


@pytest.mark.parametrize("name", ["getHTTPStatus", "get_http_status", "get-http.status"])
def test_names_split_into_words(name):
    assert name_words(name) == "get http status"
