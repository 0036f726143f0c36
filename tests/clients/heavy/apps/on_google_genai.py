import io
import json
import os
import sys

from google import genai

MODEL = "gemini-2.5-flash"
if "named" in sys.argv:
    url = os.environ["BASE_URL"] + "/__tapecheck/cassette/billing%2Frefund/gemini"
    client = genai.Client(http_options={"base_url": url})
else:
    client = genai.Client()
ask = {"model": MODEL, "contents": "Weather?"}
content = bytes(range(256)) * (33 << 10)  # past 8 MiB, so it goes in two pieces
file = client.files.upload(file=io.BytesIO(content), config={"mime_type": "application/octet-stream"})
events = client.interactions.create(model=MODEL, input="Weather?", stream=True)
seen = {
    "interaction stream": [event.delta.text for event in events if event.event_type == "step.delta"],
    "interaction": client.interactions.create(model=MODEL, input="Weather?").steps[0].content[0].text,
    "plain": client.models.generate_content(**ask).text,
    "stream": [chunk.text for chunk in client.models.generate_content_stream(**ask)],
    "file": file.sha256_hash,
}
print(json.dumps(seen))
