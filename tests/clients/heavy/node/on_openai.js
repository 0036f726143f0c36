import OpenAI from "openai";

const client = new OpenAI();
const chat = { model: "m1", messages: [{ role: "user", content: "Weather?" }] };
const response = { model: "m1", input: "Weather?" };
const seen = {
  chat: (await client.chat.completions.create(chat)).choices[0].message.content,
  "chat stream": [],
  responses: (await client.responses.create(response)).output_text,
  "responses stream": [],
};
for await (const chunk of await client.chat.completions.create({ ...chat, stream: true })) {
  seen["chat stream"].push(chunk.choices[0].delta.content);
}
for await (const event of await client.responses.create({ ...response, stream: true })) {
  if (event.type === "response.output_text.delta") seen["responses stream"].push(event.delta);
}
console.log(JSON.stringify(seen));
