import os
import socket
import subprocess
import sys

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from prefect_skillweaver.router.encoder import Encoder, default_encoder


def test_vectors_are_unit_length_and_follow_meaning():
    vectors = default_encoder().encode(["send an email", "write a message to someone", "resize a photo", "", "\ud800"])
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1)
    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[2] + 0.2
    assert default_encoder().encode([]).shape == (0, 384)


def test_a_vector_does_not_depend_on_its_batch():
    alone = default_encoder().encode(["list orders"])[0]
    among = default_encoder().encode(["a much longer text about something else", "list orders", "word " * 5000])[1]
    assert np.allclose(alone, among, atol=1e-5)


def test_tokens_know_their_place_however_long_the_text():
    text = "Tokenizing café_7 " + "more " * 600 + "end"
    [(spans, states)] = default_encoder().token_states([text])
    tokens = [text[start:end] for start, end in spans]
    assert [*tokens[:5], tokens[-1]] == ["Token", "izing", "café", "_", "7", "end"]
    assert states.shape == (606, 384)


@settings(max_examples=30)
@given(st.text(max_size=40))
def test_spans_lie_in_order_within_any_text(text):
    [(spans, states)] = default_encoder().token_states([text])
    assert spans == sorted(spans)
    assert all(0 <= start < end <= len(text) for start, end in spans)
    assert len(states) == len(spans)


def test_text_outside_the_vocabulary_is_known_to_be_unreadable():
    assert (default_encoder().readable("list orders"), default_encoder().readable("🦆 🦉")) == (1, 0)


def test_a_cached_model_loads_without_the_network(monkeypatch):
    expected, attempts = default_encoder().encode(["hello"]), []
    monkeypatch.setattr("huggingface_hub.file_download.get_hf_file_metadata", lambda *a, **k: attempts.append(a))
    monkeypatch.setattr(socket.socket, "connect", lambda *a: attempts.append(a))
    assert np.allclose(Encoder().encode(["hello"]), expected)
    assert not attempts


def test_a_failed_download_names_the_cause_and_the_fix(tmp_path):
    script = "from prefect_skillweaver.router.encoder import Encoder; Encoder().encode(['a'])"
    env = os.environ | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True, check=False)
    message = done.stderr.splitlines()[-1]
    assert "EncoderError: Cannot download" in message
    assert "HF_ENDPOINT" in message
