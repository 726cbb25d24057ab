"""What history must not keep. A wrong guess here costs a prediction, so the tests are broad."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

MASK = "*" * 10
"""The JSON form of pydantic's secret types."""

_SECRET_NAME = re.compile(
    r"passw|passphrase|pwd|secret|token|credential|bearer|cookie|signature|jwt|session|log_?in|sign_?in"
    r"|(api|access|private|signing|license|encryption)[\W_]?key|connection[\W_]?string|authoriz|authentic"
    r"|(?<![a-z])(o?auth|otp|pin|dsn|cvv|ssn)(?![a-z])",
    re.IGNORECASE,
)
_SECRET_TEXT = re.compile(
    r"-----BEGIN |\beyJ[\w-]{8}|\b(?:Bearer|Basic) [\w+/=.-]{8}"
    r"|\b(?:sk|rk|pnu|pnb|hf|gh[pousr]|github_pat|glpat|xox[a-z])[-_][\w-]{12}|\b(?:AKIA|ASIA|AIza)[\w-]{16}"
    r"|://[^/\s:@]{0,200}:[^/\s@]{1,200}@|[?&;](?:sig|key|code)="
)
_LABEL = re.compile(r'(?<![\w-])([\w-]+)\\?"?\s?[:=]')
_LONG_WORD = re.compile(r"[A-Za-z0-9+_-]{24,}")


def names_a_secret(names: Iterable[str]) -> bool:
    """Whether any name of a skill, field or parameter suggests a credential."""
    return any(_SECRET_NAME.search(name) for name in names)


def takes_a_secret(name: str, schema: Mapping[str, Any]) -> bool:
    """Whether a parameter's name or schema says that it is given a credential."""
    options = [schema, *(option for option in schema.get("anyOf", ()) if isinstance(option, Mapping))]
    return names_a_secret([name]) or any(one.get("writeOnly") or one.get("format") == "password" for one in options)


def holds_a_secret(json_text: str, redact: Callable[[str], str]) -> bool:
    """Whether JSON text has a configured secret, a key that names one, or text shaped like one."""
    return (
        redact(json_text) != json_text
        or bool(_SECRET_TEXT.search(json_text))
        or names_a_secret(_LABEL.findall(json_text))
        or any(map(_looks_random, _LONG_WORD.findall(json_text)))
    )


def _looks_random(word: str) -> bool:
    """Generated keys mix both cases with digits. UUIDs, hashes and slugs, which are ordinary ids, do not."""
    return all(any(map(kind, word)) for kind in (str.islower, str.isupper, str.isdigit))
