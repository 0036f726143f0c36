import base64
import json

from typesafe_sdk import Choice, Image, Noul, Score, TypeSafeClient

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
QUESTIONS = {
    "angry": Noul(instructions="Is the customer angry?"),
    "team": Choice(criteria={"billing": None, "technical": None}),
    "urgency": Score(criteria=["low", "high"]),
}
LONG = "I was charged twice. " * 100  # the SDK compresses it
image = Image(base64.b64decode(PIXEL))
states = {
    "short": "I was charged twice.",
    "long": LONG,
    "image": {"text": f"See {image}", "photo": image},
    "long with images": {"text": LONG, "before": Image.from_base64(PIXEL), "after": Image.from_base64(PIXEL)},
}
client = TypeSafeClient()
answers = {name: client.system_one(state=state, questions=QUESTIONS) for name, state in states.items()}
print(json.dumps({name: answer.choices["team"].probabilities for name, answer in answers.items()}))
