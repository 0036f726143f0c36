"""What a dialect knows about the structure of its answers: for verify, for trimming and for redaction."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache

from tapecheck.wire.exact_json import Json

_LONGEST = 200


@dataclass(frozen=True)
class Names:
    """Dotted names, separated by space. Each matches the end of a place such as `$.choices.message.content`.

    Places have no array indexes, and `$` is a body or one event. `*` stands for any part of a name, `**` for anything.
    """

    text: str = ""

    def __contains__(self, place: str) -> bool:
        return self._has(place[-_LONGEST:])

    def __add__(self, more: str) -> Names:
        return Names(f"{self.text} {more}")

    @cached_property
    def _has(self) -> Callable[[str], bool]:
        each = (re.escape(name).replace(r"\*\*", ".*").replace(r"\*", "[^.]*") for name in self.text.split())
        pattern = re.compile(rf"(?:^|\.)(?:{'|'.join(each) or '(?!)'})\Z")
        return lru_cache(maxsize=1024)(lambda place: pattern.search(place) is not None)


NONE = Names()
REASONING = Names("*reasoning* *thinking* *thought*")
# Every API names these alike.
LABELS = Names("id *_id *Id name role model status *_reason *Reason")
COUNTS = Names("*tokens *Tokens *_count *Count index *_index *Index created created_at")
PROMPT_COUNTS = Names(
    """usage.prompt_tokens usage.input_tokens usage.inputTokens usage.total_input_tokens billed_units.input_tokens
    usageMetadata.promptTokenCount $.prompt_eval_count $.input_tokens $.inputTokens"""
)
VECTORS = Names("embedding embeddings embedding.values embeddings.*")
WIDTHS = Names("dimensions output_dimension output_dimensionality outputDimensionality outputEmbeddingLength")


@dataclass(frozen=True)
class Excuse:
    """Fields that are known to come and go. That lowers the severity of their loss, and never hides it."""

    names: Names  # a kind of item counts as a member of its array
    source: str  # how it is known that they come and go
    is_chosen: bool = False  # they are there when the model did something, such as reasoning
    is_asked_for: Callable[[Json], bool] | None = None  # by a request, which takes the excuse away
    is_promised: bool = True  # if not, a request that asks for them only makes them optional
    is_nullable: bool = False  # null is one of their ordinary values
    in_kind: str | None = None  # only in objects with this `type`, and there even if the name is essential


@dataclass(frozen=True)
class Anatomy:
    """Only a field or event that the recording has can be missed, so a server that never sent one raises no alarm."""

    essential: Names = NONE  # any client reads these: they may not go missing or turn null
    never_empty: Names = NONE  # essential arrays that hold one of these always have items
    excuses: tuple[Excuse, ...] = ()  # the first that fits holds
    omits_defaults: bool = False  # zero and false are left out, as in all JSON that is made from protocol buffers
    has_vectors: bool = False
    answer: Names = NONE  # these stand in for each other: optional while the answer has text or a tool call
    media: Names = NONE  # these make an answer that has neither
    opaque: Names = NONE  # what is below these is the app's or the model's
    any_type: Names = NONE
    text_or_blocks: Names = NONE  # a string, until there is more than text to send
    maps: Names = NONE  # their keys are data
    untagged: Names = NONE  # their `type` does not tell what other members they have
    stop_reason: tuple[tuple[str | int, ...], ...] = ()  # where in a response it may stand

    # Kinds of events and of array items, by their `type` or name.
    kinds: Names = NONE  # the ordinary ones, which depend on what the model did
    fillers: tuple[str, ...] = ("ping", "keepalive", "keep_alive", "heartbeat")
    opening: tuple[str, ...] = ()
    closing: tuple[str, ...] = ()  # in order; `a|b` for two that stand in for each other
    brackets: tuple[tuple[str, str], ...] = ()  # each of the first is closed by one of the second
    runs: tuple[tuple[str, str], ...] = ()  # any number of the first are closed by one of the second
    text_events: tuple[str, ...] = ()  # a streamed text comes in one of these
    is_duplex: bool = False  # many answers follow each other, and the app may leave in the middle of any
    end_mark: str = ""  # the field that marks the end, where events have no kinds

    @cached_property
    def named_kinds(self) -> list[str]:
        """The kinds that are known by their whole name."""
        kinds = (*self.kinds.text.split(), *self.opening, *"|".join(self.closing).split("|"))
        return [kind for kind in kinds if "*" not in kind]

    @cached_property
    def known(self) -> Names:
        """The fields that are known by name, and not just by the object that they are in."""
        lists = (self.essential, self.answer, self.media, *(excuse.names for excuse in self.excuses))
        return Names(" ".join(name for names in lists for name in names.text.split() if not name.endswith("*")))

    def excuse_for(self, place: str, kind: str | None) -> Excuse | None:
        """`kind` is that of the object which has the field."""
        return next((one for one in self.excuses if one.in_kind in (None, kind) and place in one.names), None)

    def asked_for(self, request: Json) -> Names:
        asked = (one.names.text for one in self.excuses if one.is_asked_for and one.is_asked_for(request))
        return Names(" ".join(asked))


@dataclass(frozen=True, slots=True)
class Needs:
    """What an SDK needs of an answer, and so what trimming keeps.

    The model's turn always stays whole: an app sends it back, and that request must match its recording.
    """

    fields: str  # dotted, passing through arrays
    holders: tuple[str, ...] = ("",)  # the members of an event that look like a response; "" is the event itself


@dataclass(frozen=True, slots=True)
class IssuedSecret:
    """A short-lived credential that an API hands out under an everyday name."""

    path_end: str  # of the call that asks for one
    member: str  # of the answer
    prefix: str  # how it starts
    keeps_prefix: bool = False  # SDKs tell it from an API key by that


@dataclass(frozen=True, slots=True)
class Words:
    """An API's names, separated by space. All dialects' count together, since unknown traffic needs them too."""

    tags: str = ""  # members that hold the protocol's own words, by which SDKs parse an answer
    ids: str = ""  # members that hold an id which the provider gave
    id_prefixes: str = ""  # how such an id starts, before a `_` or `-`
    issued: tuple[IssuedSecret, ...] = ()
    settings: str = ""  # members of a request that `prompts = true` leaves readable
    call_ids: str = ""  # members with an id that points into the conversation that the request carries
    models_own: str = ""  # members below which the model writes, so that no id there is the provider's
    # Headers, in lower case. In those of requests and responses, `*` stands for any text.
    version_headers: str = ""  # choose the API's version or features, and go with every call that is sent again
    request_headers: str = ""  # what else the provider needs to give the same answer again
    response_headers: str = ""  # what its SDKs and the drift rules read
    model_headers: str = ""  # name the model that answered, where the body does not
    link_headers: str = ""  # those with a URL that the app calls next
    account_headers: str = ""  # tell whose account made the call, and are never stored
    header_prefix: str = ""  # how its own start; where a cassette keeps one, a new value replaces the recording

    @classmethod
    def of_all(cls, each: Sequence[Words]) -> Words:
        def joined(field: str) -> str:
            return " ".join(dict.fromkeys(name for words in each for name in getattr(words, field).split()))

        texts = {field.name: joined(field.name) for field in fields(cls) if field.name != "issued"}
        return cls(issued=tuple(secret for words in each for secret in words.issued), **texts)
