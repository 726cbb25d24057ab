"""What the planner works out once about a library: where to search, its topics, namesakes and look-ups."""

from collections import defaultdict
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from prefect_skillweaver.router.index import SkillIndex
from prefect_skillweaver.router.network import Array
from prefect_skillweaver.router.words import spaced, stem, unit
from prefect_skillweaver.skills.model import Skill

Positions = NDArray[np.int64]
# Categories say something about a clause only if there are several, each with enough skills to average.
_MIN_TOPICS, _MIN_TOPIC_SIZE = 5, 3
_NEIGHBOURS = 16


class Catalogue:
    def __init__(self, index: SkillIndex) -> None:
        self.index = index
        self._neighbours: dict[Skill, list[Skill]] = {}

    def keywords(self, text: str) -> Array:
        scores: Array = self.index.keyword_scores([text])[0]
        return scores

    def pool(self, vector: Array, keyword: Array, allowed: Positions | None, size: int) -> Positions:
        """The skills that either kind of evidence puts forward."""
        if allowed is not None:
            return allowed
        if len(keyword) <= 2 * size:
            return np.arange(len(keyword))
        pool = np.union1d(self._nearest(vector, size), np.argpartition(-keyword, size)[: size // 2])
        if self._topics[1] is None:
            return pool
        on_topic = self.index.vectors @ vector + self.topic_fit(vector, np.arange(len(keyword)))
        return np.union1d(pool, np.argpartition(-on_topic, size)[: size // 2])

    def _nearest(self, vector: Array, size: int) -> Positions:
        if len(self.index.skills) <= size:
            return np.arange(len(self.index.skills))
        import faiss

        return np.asarray(faiss.knn(vector[None], self.index.vectors, size, metric=faiss.METRIC_INNER_PRODUCT)[1][0])

    def neighbours(self, skill: Skill) -> list[Skill]:
        """The skills most like one, among which is any that looks up its ids."""
        if skill not in self._neighbours:
            nearest = self._nearest(self.index.vectors[self.index.position[skill.id]], _NEIGHBOURS)
            self._neighbours[skill] = [self.index.skills[position] for position in nearest]
        return self._neighbours[skill]

    def namesakes(self, skill: Skill) -> tuple[Skill, ...]:
        """The skills of one name, this one among them."""
        return self._namesakes.get(skill, (skill,))

    @cached_property
    def _namesakes(self) -> dict[Skill, tuple[Skill, ...]]:
        families = defaultdict(list)
        for skill in self.index.skills:
            # `get-user` and `get_user` are one name to a person. A catalogue's bare entry is a server, not a tool.
            if "/" in skill.id and (skill.parameters or skill.kind != "catalog"):
                families[skill.name.lower().replace("-", "").replace("_", "")].append(skill)
        return {skill: family for family in map(tuple, families.values()) if family[1:] for skill in family}

    @cached_property
    def verbs(self) -> frozenset[str]:
        """The stems that open the names of the skills."""
        return frozenset(stem(word) for skill in self.index.skills for word in spaced(skill.name).split()[:2])

    def topic_fit(self, vector: Array, pool: Positions) -> Array:
        """For each skill, how far its category falls short of the one that fits best."""
        topic_of, topics = self._topics
        if topics is None:
            return np.zeros(len(pool), np.float32)
        fits = topics @ vector
        shortfall = np.append(fits, fits.mean())[topic_of[pool]]
        return np.asarray(shortfall - shortfall.max(), np.float32)

    @cached_property
    def _topics(self) -> tuple[Positions, Array | None]:
        """The category of each skill, and what each category is about: the centre of its skills, and its label."""
        members = defaultdict(list)
        for position, skill in enumerate(self.index.skills):
            if skill.category and skill.category != skill.source and not skill.parameters:
                members[skill.category].append(position)
        groups = {name: group for name, group in members.items() if len(group) >= _MIN_TOPIC_SIZE}
        topic_of = np.full(len(self.index.skills), len(groups))
        if len(groups) < _MIN_TOPICS or 2 * sum(map(len, groups.values())) < len(topic_of):
            return topic_of, None
        for number, group in enumerate(groups.values()):
            topic_of[group] = number
        vectors = self.index.vectors
        centres = unit(np.array([vectors[group].mean(axis=0) for group in groups.values()]) - vectors.mean(axis=0))
        return topic_of, centres + self.index.encoder.encode([spaced(name) for name in groups])
