import json

from langchain_anthropic import ChatAnthropic
from langchain_openai import AzureChatOpenAI, ChatOpenAI

MODEL = "gpt-4o-2024-08-06"
models = {
    "openai": ChatOpenAI(model=MODEL, stream_usage=True),
    "responses": ChatOpenAI(model=MODEL, use_responses_api=True),
    "azure": AzureChatOpenAI(azure_deployment="mine", api_version="2024-10-21"),
    "anthropic": ChatAnthropic(model="claude-haiku-4-5-20251001"),
}
seen = {}
for name, model in models.items():
    seen[name] = model.invoke("Weather?").text
    seen[f"{name} stream"] = [chunk.text for chunk in model.stream("Weather?")]
print(json.dumps(seen))
