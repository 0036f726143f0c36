import json

import boto3

client = boto3.client("bedrock-runtime")
ARN = "arn:aws:bedrock:eu-west-3:123456789012:inference-profile/eu.amazon.nova-lite-v1:0"
ask = {"messages": [{"role": "user", "content": [{"text": "Weather?"}]}]}
body = {"anthropic_version": "bedrock-2023-05-31", "max_tokens": 64, "messages": [{"role": "user", "content": "Hi"}]}
invoke = {"modelId": "anthropic.claude-haiku-4-5-20251001-v1:0", "body": json.dumps(body)}
events = client.converse_stream(modelId=ARN, **ask)["stream"]
chunks = [json.loads(event["chunk"]["bytes"]) for event in client.invoke_model_with_response_stream(**invoke)["body"]]
seen = {
    "converse stream": [e["contentBlockDelta"]["delta"]["text"] for e in events if "contentBlockDelta" in e],
    "converse": client.converse(modelId="amazon.nova-lite-v1:0", **ask)["output"]["message"]["content"][0]["text"],
    "invoke": json.load(client.invoke_model(**invoke)["body"])["content"][0]["text"],
    "invoke stream": [chunk["delta"]["text"] for chunk in chunks if chunk["type"] == "content_block_delta"],
}
print(json.dumps(seen))
