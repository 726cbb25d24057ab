"""Every error that the product raises. A message names the cause and says what to do next.

SkillweaverError
├── InputError            bad input, or a refusal; nothing ran (exit status 2)
│   ├── ConfigError
│   ├── LibraryError
│   │   └── UnknownSkillError
│   ├── EncoderError
│   ├── RoutingError
│   └── PlanError
├── RunError              the run failed (exit status 1)
│   ├── CallError
│   │   ├── NotSentError
│   │   ├── SkillFailedError
│   │   └── OutcomeUnknownError
│   ├── ResolutionError
│   └── LLMError
└── WaitingError          the run waits for a person (exit status 3)
"""


class SkillweaverError(Exception):
    """The base of all errors. Each takes just its message, so that it survives pickling."""

    exit_status = 1


class InputError(SkillweaverError):
    """Bad input, or a refusal."""

    exit_status = 2


class ConfigError(InputError):
    """A config file or setting cannot be used."""


class LibraryError(InputError):
    """The library is empty, or a source that is needed did not load."""


class UnknownSkillError(LibraryError):
    """A name matches no skill, or more than one."""


class EncoderError(InputError):
    """The text encoder cannot be downloaded or loaded."""


class RoutingError(InputError):
    """A request is unusable, or its plan may not run unasked."""


class PlanError(InputError):
    """A plan is malformed, or fails its check."""


class RunError(SkillweaverError):
    """A run failed."""


class CallError(RunError):
    """A call to a skill gave no result."""


class NotSentError(CallError):
    """The call never reached the skill, so it had no effect."""


class SkillFailedError(CallError):
    """The skill was reached and answered with an error."""


class OutcomeUnknownError(CallError):
    """The call was sent and no answer came back: it may have taken effect."""


class ResolutionError(RunError):
    """A reference finds nothing in the value that it points at."""


class LLMError(RunError):
    """The language model's server gave no usable answer."""


class WaitingError(SkillweaverError):
    """The run cannot go on until a person decides."""

    exit_status = 3
