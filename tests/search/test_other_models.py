"""The extra `sentence-transformers`."""

import numpy as np
import pytest

from prefect_skillweaver import Library, Router
from prefect_skillweaver.config.settings import Config
from prefect_skillweaver.skills.model import Skill

pytestmark = pytest.mark.heavy

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
SKILLS = {
    "find_order": "Look up a customer's order.",
    "send_email": "Send an email.",
    "get_weather": "Get the weather forecast.",
    "resize_image": "Change the size of a picture.",
}


def router_of(root=".", progress=None, **search):
    skills = [Skill(f"s/{name}", name, "s", "catalog", text) for name, text in SKILLS.items()]
    return Router(Library(*skills, config=Config(root=root, search=search)), progress=progress)


def test_a_multilingual_model_finds_english_skills_from_korean_and_planning_still_works():
    router = router_of(model=MULTILINGUAL)
    requests = ["메일을 보내줘", "내일 날씨 알려줘", "사진 크기를 줄여줘"]
    assert [router.search(text)[0].skill.name for text in requests] == list(SKILLS)[1:]
    assert router.plan("get the weather forecast").subtasks[0].candidates[0] == "s/get_weather"
    assert np.array_equal(router.index.vectors, router_of().index.vectors)


def test_a_model_in_a_folder_is_indexed_again_when_its_weights_change(tmp_path):
    from sentence_transformers import SentenceTransformer

    def encoded():
        counts = [0]
        router = router_of(tmp_path, lambda what, done, total: counts.append(done), model="tuned")
        assert router.search("shrink my photo")[0].skill.name == "resize_image"
        return counts[-1]

    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
    model.save(str(tmp_path / "tuned"))
    assert [encoded(), encoded()] == [4, 0]
    next(model.parameters()).data *= 1.01
    model.save(str(tmp_path / "tuned"))
    assert encoded() == 4


def test_a_cross_encoder_reorders_the_hits():
    plain, reranking = router_of(), router_of(reranker="cross-encoder/ms-marco-MiniLM-L6-v2")
    texts = ["will it rain tomorrow", "write to Ana", "what did this customer buy", "shrink my photo"]
    before, after = ([[hit.skill.name for hit in each.search(text)] for text in texts] for each in (plain, reranking))
    assert [names[0] for names in after] == ["get_weather", "send_email", "find_order", "resize_image"]
    assert after != before
    assert [hit.skill.id for hit in reranking.search("rain", candidates=["s/send_email"])] == ["s/send_email"]
