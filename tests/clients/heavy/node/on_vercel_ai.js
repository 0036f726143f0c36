import { anthropic } from "@ai-sdk/anthropic";
import { createGoogleGenerativeAI } from "@ai-sdk/google";
import { openai } from "@ai-sdk/openai";
import { generateText, streamText } from "ai";

const google = createGoogleGenerativeAI({ baseURL: process.env.GOOGLE_GEMINI_BASE_URL?.concat("/v1beta") });
const models = {
  responses: openai("gpt-4o"),
  chat: openai.chat("gpt-4o"),
  anthropic: anthropic("claude-haiku-4-5"),
  google: google("gemini-2.5-flash"),
};
const seen = {};
for (const [name, model] of Object.entries(models)) {
  seen[name] = (await generateText({ model, prompt: "Weather?" })).text;
  const pieces = (seen[`${name} stream`] = []);
  for await (const piece of streamText({ model, prompt: "Weather?" }).textStream) pieces.push(piece);
}
console.log(JSON.stringify(seen));
