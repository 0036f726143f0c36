"""The providers that need no set-up: where each SDK looks for its base URL and its key."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit


@dataclass(frozen=True, slots=True)
class UrlVariable:
    """A variable from which some client takes its base URL."""

    name: str
    path: str = ""  # what its client expects after the preset's URL
    # Where clients disagree on `path`, the app gets none, and it is added to the calls that start with one of these.
    added_before: tuple[str, ...] = ()
    is_only_changed: bool = False  # and never made up. It then keeps `path` only if the user's value has it.
    as_url: Callable[[str], str] = str  # how its client reads a value


@dataclass(frozen=True, slots=True)
class Regions:
    """Where a provider that has a host in each region is called."""

    usual: str
    in_path: str | None = None  # a pattern for the region that a call names
    urls: Mapping[str, str] = field(default_factory=dict)  # of those that the preset's URL does not fit
    variables: tuple[str, ...] = ()  # where its SDKs look for the region
    form: str = ""  # a pattern for their values; strict, since a region becomes part of a host name

    def named_in(self, environment: Mapping[str, str]) -> str | None:
        regions = (environment.get(name, "").strip() for name in self.variables)
        return next((region for region in regions if re.fullmatch(self.form, region)), None)


@dataclass(frozen=True, slots=True)
class Strays:
    """Calls of another provider's client, which takes this preset's variable for its own."""

    preset: str  # the provider that they are meant for
    path: str  # what their client would have put after that provider's URL
    recognise: Callable[[str, Mapping[str, str]], bool]  # by the target and the headers


@dataclass(frozen=True, slots=True)
class Preset:
    name: str  # the proxy's `/NAME` stands for the provider
    url: str | None  # what the SDK would have used; None where only the user knows
    url_variables: tuple[UrlVariable, ...]  # the SDK's own comes first
    key_variables: tuple[str, ...]  # in the order in which the SDK tries them
    key_header: str = "authorization"
    fallback_variable: UrlVariable | None = None  # read only where none of the others is set
    hides_fallback: bool = False  # the client refuses to start with both
    other_variables: tuple[str, ...] = ()  # no secrets, but the client does not start without them
    hosts: str | None = None  # a pattern, where `url` is not the provider's only address
    built_hosts: str | None = None  # a pattern for those that a client with no variable puts together by itself
    regions: Regions | None = None
    below_v1: tuple[str, ...] = ()  # first segments of the paths that some SDK sends without their `/v1`
    surplus: str | None = None  # a pattern for a part of the path that is only there because of a variable's value
    bearer_variables: tuple[str, ...] = ()  # where a bearer token is looked for, if not in `key_variables`
    key_parameter: str | None = None  # the query's field that may hold the key instead
    needs_key: bool = True
    # AWS's names for it, the usual one first. `key_variables` then count together, and have other sources too.
    signed_as: tuple[str, ...] = ()
    sdk_names: str | None = None  # a pattern for its SDKs' packages, where they are not called `name`
    strays: Strays | None = None

    @property
    def is_signed(self) -> bool:
        return bool(self.signed_as)

    def url_in(self, region: str | None) -> str:
        assert self.url
        if self.regions is None:
            return self.url
        region = region or self.regions.usual
        return self.regions.urls.get(region) or self.url.format(region=region)

    def variables_for(self, header: str) -> tuple[str, ...]:
        """Where the credential that goes in this header is looked for."""
        if header == "authorization" and self.bearer_variables:
            return self.bearer_variables
        return self.key_variables


def _ollama_url(value: str) -> str:
    """Its SDK lets any part be left out, and takes Ollama's own port only where the scheme is too."""
    has_scheme = "://" in value
    parts = urlsplit(value if has_scheme else f"http://{value}")
    login, at, address = parts.netloc.rpartition("@")
    if not parts.hostname:
        address = f"127.0.0.1{address}"
    if not (has_scheme or parts.port):
        address = f"{address.removesuffix(':')}:11434"
    return f"{parts.scheme}://{login}{at}{address}{parts.path}"


def _is_of_an_azure_client(target: str, headers: Mapping[str, str]) -> bool:
    """Node's `AzureOpenAI` prefers OPENAI_BASE_URL to its own variable, so its calls arrive below `/openai`."""
    path, _, query = target.partition("?")
    if not (path.startswith("/openai/") and "&api-version=" in f"&{query}"):
        return False
    has_entra_token = headers.get("authorization", "").startswith("Bearer eyJ")
    return "api-key" in headers or has_entra_token or path.startswith("/openai/deployments/")


USUAL_PRESET = "openai"  # where the user names none
_AWS_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
AWS_REGIONS = Regions(
    "us-east-1", variables=("AWS_REGION", "AWS_DEFAULT_REGION"), form=r"[a-z]{2}(?:-gov)?-[a-z]+-[0-9]{1,2}"
)

# The variables that end in `_API_BASE` are LiteLLM's.
PRESETS = {
    preset.name: preset
    for preset in (
        Preset(
            "openai",
            "https://api.openai.com/v1",
            (
                UrlVariable("OPENAI_BASE_URL"),
                UrlVariable("OPENAI_API_BASE", is_only_changed=True),  # LangChain's Azure client fails if it appears
            ),
            ("OPENAI_API_KEY",),
            strays=Strays("azure", "/openai", _is_of_an_azure_client),
        ),
        Preset(
            "azure",
            None,
            (UrlVariable("AZURE_OPENAI_ENDPOINT"), UrlVariable("AZURE_API_BASE")),
            ("AZURE_OPENAI_API_KEY", "AZURE_API_KEY"),
            "api-key",
            other_variables=("AZURE_OPENAI_ENDPOINT", "OPENAI_API_VERSION"),
            hosts=r"[\w-]+\.(openai|cognitiveservices)\.azure\.com",
            bearer_variables=("AZURE_OPENAI_AD_TOKEN", "AZURE_OPENAI_API_KEY"),
        ),
        Preset(
            "anthropic",
            "https://api.anthropic.com",
            (
                UrlVariable("ANTHROPIC_BASE_URL"),
                UrlVariable("ANTHROPIC_API_URL", is_only_changed=True),  # LangChain
                UrlVariable("ANTHROPIC_API_BASE", "/v1/messages", is_only_changed=True),
            ),
            ("ANTHROPIC_API_KEY",),
            "x-api-key",
            # The Vercel AI SDK adds `/v1` only when its base URL is Anthropic's own, which the proxy's never is.
            below_v1=("messages", "files", "skills"),
            bearer_variables=("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"),
        ),
        Preset(
            "gemini",
            "https://generativelanguage.googleapis.com",
            (
                UrlVariable("GOOGLE_GEMINI_BASE_URL"),
                # LiteLLM adds the version by itself for files, and not for models.
                UrlVariable("GEMINI_API_BASE", "/v1beta", added_before=("models", "cachedContents")),
            ),
            ("GOOGLE_API_KEY", "GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"),  # the last is the Vercel AI SDK's
            "x-goog-api-key",
            key_parameter="key",
            sdk_names=r"google[-_/]genai|ai-sdk/google",
        ),
        Preset(
            "ollama",
            "http://127.0.0.1:11434",
            (
                UrlVariable("OLLAMA_HOST", as_url=_ollama_url),
                UrlVariable("OLLAMA_API_BASE", as_url=_ollama_url),
                UrlVariable("OLLAMA_BASE_URL", "/v1", is_only_changed=True, as_url=_ollama_url),  # Pydantic AI
            ),
            ("OLLAMA_API_KEY",),
            needs_key=False,
        ),
        Preset("typesafe", "https://api.typesafe.ai", (UrlVariable("TYPESAFE_BASE_URL"),), ("TYPESAFE_API_KEY",)),
        Preset(
            "bedrock",
            "https://bedrock-runtime.{region}.amazonaws.com",
            (
                UrlVariable("AWS_ENDPOINT_URL_BEDROCK_RUNTIME"),
                UrlVariable("ANTHROPIC_BEDROCK_BASE_URL"),  # Anthropic's SDK
                UrlVariable("AWS_BEDROCK_RUNTIME_ENDPOINT"),  # LiteLLM
            ),
            _AWS_KEYS,
            fallback_variable=UrlVariable("AWS_ENDPOINT_URL"),  # for all of AWS, as with a local emulator
            other_variables=("AWS_REGION",),
            hosts=r"bedrock-runtime(-fips)?\.[\w-]+\.amazonaws\.com",
            regions=AWS_REGIONS,
            bearer_variables=("AWS_BEARER_TOKEN_BEDROCK",),
            signed_as=("bedrock",),
        ),
        Preset(
            "groq",
            "https://api.groq.com",
            (
                UrlVariable("GROQ_BASE_URL"),
                # LangChain hands this one to Groq's SDK, which adds the path by itself.
                UrlVariable("GROQ_API_BASE", "/openai/v1", added_before=("chat", "audio", "responses", "models")),
            ),
            ("GROQ_API_KEY",),
        ),
        Preset(
            "mistral",
            "https://api.mistral.ai",
            # LiteLLM's chat calls go by the second, whether they are for Azure or not.
            (
                UrlVariable("MISTRAL_API_BASE", "/v1", added_before=("chat", "embeddings")),
                UrlVariable("MISTRAL_AZURE_API_BASE", "/v1", added_before=("chat", "embeddings")),
            ),
            ("MISTRAL_API_KEY",),
            sdk_names="mistralai",
        ),
        Preset(
            "cohere",
            "https://api.cohere.com",
            (
                UrlVariable("CO_API_URL"),
                UrlVariable("CO_BASE_URL"),  # Pydantic AI
                UrlVariable("COHERE_API_BASE", "/v2/chat"),
            ),
            ("CO_API_KEY",),
            surplus=r"/v2/chat(?=/v[12]/)",  # LiteLLM puts the path for reranking behind that for chat
            bearer_variables=("CO_API_KEY", "COHERE_API_KEY"),
        ),
        Preset(
            "xai",
            "https://api.x.ai/v1",
            (UrlVariable("XAI_API_BASE"),),
            ("XAI_API_KEY",),
            surplus=r"/v1(?=/v1/)",  # LiteLLM adds the version by itself for the list of models
            sdk_names="xai[-_]sdk",
        ),
        Preset(
            "openrouter", "https://openrouter.ai/api/v1", (UrlVariable("OPENROUTER_API_BASE"),), ("OPENROUTER_API_KEY",)
        ),
        Preset(
            "deepseek", "https://api.deepseek.com", (UrlVariable("DEEPSEEK_API_BASE", "/beta"),), ("DEEPSEEK_API_KEY",)
        ),
        Preset(
            "google-vertex",
            "https://{region}-aiplatform.googleapis.com",
            (
                UrlVariable("ANTHROPIC_VERTEX_BASE_URL", "/v1"),
                # google-genai forgets the project and the location unless its base URL ends like one of Google's.
                UrlVariable("GOOGLE_VERTEX_BASE_URL", "/aiplatform.googleapis.com"),
            ),
            (),
            hosts=r"([\w-]+-)?aiplatform(\.\w+\.rep)?\.googleapis\.com",
            regions=Regions(
                "global",
                r"/locations/([a-z]+(?:-[a-z]+[0-9]{1,2})?)/",
                {
                    "global": "https://aiplatform.googleapis.com",
                    "us": "https://aiplatform.us.rep.googleapis.com",
                    "eu": "https://aiplatform.eu.rep.googleapis.com",
                },
            ),
            surplus=r"/aiplatform\.googleapis\.com(?=/|$)",
            bearer_variables=("CLOUDSDK_AUTH_ACCESS_TOKEN",),
            needs_key=False,
        ),
        Preset(
            "anthropic-foundry",
            None,
            (UrlVariable("ANTHROPIC_FOUNDRY_BASE_URL"),),
            ("ANTHROPIC_FOUNDRY_API_KEY",),
            "x-api-key",
            fallback_variable=UrlVariable(
                "ANTHROPIC_FOUNDRY_RESOURCE", as_url="https://{}.services.ai.azure.com/anthropic".format
            ),
            hides_fallback=True,
            other_variables=("ANTHROPIC_FOUNDRY_RESOURCE",),
            built_hosts=r"[\w-]+\.services\.ai\.azure\.com",
        ),
        Preset(
            "anthropic-google-cloud",
            None,
            (UrlVariable("ANTHROPIC_GOOGLE_CLOUD_BASE_URL"),),
            (),
            other_variables=("ANTHROPIC_GOOGLE_CLOUD_BASE_URL",),
            built_hosts=r"claude\.googleapis\.com",
            bearer_variables=("CLOUDSDK_AUTH_ACCESS_TOKEN",),
            needs_key=False,
        ),
        Preset(
            "anthropic-aws",
            "https://aws-external-anthropic.{region}.api.aws",
            (UrlVariable("ANTHROPIC_AWS_BASE_URL"),),
            ("ANTHROPIC_AWS_API_KEY",),
            "x-api-key",
            other_variables=("AWS_REGION", "ANTHROPIC_AWS_WORKSPACE_ID"),
            hosts=r"aws-external-anthropic\.[\w-]+\.api\.aws",
            regions=AWS_REGIONS,
            signed_as=("aws-external-anthropic",),
        ),
        Preset(
            "bedrock-anthropic",
            "https://bedrock-mantle.{region}.api.aws/anthropic",
            (UrlVariable("ANTHROPIC_BEDROCK_MANTLE_BASE_URL"),),
            _AWS_KEYS,
            other_variables=("AWS_REGION",),
            regions=AWS_REGIONS,
            bearer_variables=("AWS_BEARER_TOKEN_BEDROCK",),
            signed_as=("bedrock-mantle",),
        ),
        Preset(
            "bedrock-openai",
            "https://bedrock-mantle.{region}.api.aws/openai/v1",
            (UrlVariable("AWS_BEDROCK_BASE_URL"),),
            _AWS_KEYS,
            other_variables=("AWS_REGION",),
            regions=AWS_REGIONS,
            bearer_variables=("AWS_BEARER_TOKEN_BEDROCK",),
            signed_as=("bedrock-mantle", "bedrock"),
        ),
    )
}

KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
KEY_VARIABLES = tuple(dict.fromkeys(variable for preset in PRESETS.values() for variable in preset.key_variables))
# Credentials that an SDK uses if they are set, and does not ask for.
OPTIONAL_KEY_VARIABLES = (
    "ANTHROPIC_AUTH_TOKEN",
    "AWS_BEARER_TOKEN_BEDROCK",
    "AWS_SESSION_TOKEN",
    "AZURE_OPENAI_AD_TOKEN",
    "CLOUDSDK_AUTH_ACCESS_TOKEN",
    "COHERE_API_KEY",
    "MISTRAL_AZURE_API_KEY",
    "OPENAI_ADMIN_KEY",
)
