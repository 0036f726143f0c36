"""The providers that need no set-up: where each SDK looks for its base URL and its key."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Preset:
    name: str  # the proxy's `/NAME` stands for the provider
    url: str | None  # what the SDK would have used; None where only the user knows
    url_variable: str | None
    key_variables: tuple[str, ...]  # in the order in which the SDK tries them
    key_header: str = "authorization"
    # Where frameworks look instead. Some would go straight to the provider without theirs, so those are always set.
    other_url_variables: tuple[str, ...] = ()
    # These are changed only where the user has set them: LangChain's Azure client fails if OPENAI_API_BASE appears.
    overriding_url_variables: tuple[str, ...] = ()


PRESETS = {
    preset.name: preset
    for preset in (
        Preset(
            "openai",
            "https://api.openai.com/v1",
            "OPENAI_BASE_URL",
            ("OPENAI_API_KEY",),
            overriding_url_variables=("OPENAI_API_BASE",),  # LangChain
        ),
        Preset("azure", None, "AZURE_OPENAI_ENDPOINT", ("AZURE_OPENAI_API_KEY",), "api-key"),
        Preset(
            "anthropic",
            "https://api.anthropic.com",
            "ANTHROPIC_BASE_URL",
            ("ANTHROPIC_API_KEY",),
            "x-api-key",
            overriding_url_variables=("ANTHROPIC_API_URL",),  # LangChain
        ),
        Preset(
            "gemini",
            "https://generativelanguage.googleapis.com",
            "GOOGLE_GEMINI_BASE_URL",
            ("GOOGLE_API_KEY", "GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"),  # the last is the Vercel AI SDK's
            "x-goog-api-key",
        ),
        Preset(
            "ollama",
            "http://127.0.0.1:11434",
            "OLLAMA_HOST",
            ("OLLAMA_API_KEY",),
            overriding_url_variables=("OLLAMA_BASE_URL",),  # Pydantic AI
        ),
        Preset("typesafe", "https://api.typesafe.ai", "TYPESAFE_BASE_URL", ("TYPESAFE_API_KEY",)),
        Preset(
            "bedrock",
            "https://bedrock-runtime.{region}.amazonaws.com",
            "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
            ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
            other_url_variables=("ANTHROPIC_BEDROCK_BASE_URL",),  # Anthropic's SDK
        ),
        Preset("groq", "https://api.groq.com", "GROQ_BASE_URL", ("GROQ_API_KEY",)),
        Preset("mistral", "https://api.mistral.ai", None, ("MISTRAL_API_KEY",)),
        Preset(
            "cohere",
            "https://api.cohere.com",
            "CO_API_URL",
            ("CO_API_KEY",),
            other_url_variables=("CO_BASE_URL",),  # Pydantic AI
        ),
        Preset("xai", "https://api.x.ai/v1", None, ("XAI_API_KEY",)),
        Preset("openrouter", "https://openrouter.ai/api/v1", None, ("OPENROUTER_API_KEY",)),
        Preset("deepseek", "https://api.deepseek.com", None, ("DEEPSEEK_API_KEY",)),
    )
}

KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
KEY_VARIABLES = tuple(variable for preset in PRESETS.values() for variable in preset.key_variables)
# Credentials that an SDK uses if they are set, and does not ask for.
OPTIONAL_KEY_VARIABLES = (
    "ANTHROPIC_AUTH_TOKEN",
    "AWS_BEARER_TOKEN_BEDROCK",
    "AWS_SESSION_TOKEN",
    "AZURE_OPENAI_AD_TOKEN",
    "COHERE_API_KEY",
    "OPENAI_ADMIN_KEY",
)
