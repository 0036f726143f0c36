import json

from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI

models = {"openai": ChatOpenAI(model="m1"), "anthropic": ChatAnthropic(model="claude-haiku-4-5-20251001")}
print(json.dumps({name: model.invoke("Weather?").text for name, model in models.items()}))
