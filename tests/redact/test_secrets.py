"""No secret reaches anything that tapecheck writes, and the recording replays without it."""

import gzip
import http.client
import json
import re
import tomllib
from pathlib import Path

import anthropic
import openai
import pytest

from tapecheck.model.interaction import Request
from tapecheck.redact import REDACTED, Redactor
from tapecheck.wire.body import Body
from tests.support.provider import JSON, SSE, Reply, ask, chat, chat_chunks
from tests.support.proxy import CHAT, cli, server, serving, stored, wait_until
from tests.support.samples import SAMPLES, WEATHER, Call
from tests.support.secrets import bearer, configure, made_up, on_disk, prefixed, shows, upload

pytestmark = pytest.mark.usefixtures("project")
KEY, OTHER = made_up(), made_up("other")
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
DOCS = Path(__file__).parents[2] / "docs"


def reply(raw_and_type, status=200):
    return Reply(raw_and_type[0], status, [("Content-Type", raw_and_type[1])])


CARRIERS = {
    **{
        name: lambda key, name=name: {"headers": {name: key}}
        for name in "x-api-key api-key x-goog-api-key x-amz-security-token OpenAI-Organization X-Acme-Gateway".split()
    },
    "bearer": lambda key: {"headers": bearer(key)},
    "sigv4": lambda key: {"headers": {"Authorization": f"AWS4-HMAC-SHA256 Credential={key}/2030/x, Signature=ab"}},
    "cookie": lambda key: {"headers": {"Cookie": f"tz=UTC; sid={key}"}},
    "query": lambda key: {"target": f"{CHAT}?alt=json&key={key}"},
    "form": lambda key: {"body": f"grant=x&client_secret={key}".encode(), "headers": FORM},
    "form-data": lambda key: upload(b"hello", token=key),
    "body key": lambda key: {"body": ask(tools=[{"headers": {"Authorization": f"Bearer {key}"}}])},
    "JSON in a string": lambda key: {"body": ask(json.dumps({"apiKey": key}))},
    "URL in a prompt": lambda key: {"body": ask(f"Open https://h/a?api_key={key}&b=1")},
}
ECHOES = {
    "error": Reply({"error": {"message": f"Bad key {KEY}, or {KEY[:8]}****{KEY[-4:]}"}}, 401),
    "page": Reply(f"<p>{KEY}</p>".encode(), 502, [("Content-Type", "text/html")]),
    "compressed": Reply(gzip.compress(json.dumps(chat(KEY)).encode()), 200, [*JSON, ("Content-Encoding", "gzip")]),
    "binary": Reply(b"\0" * 5000 + KEY.encode() + KEY.encode("utf-16-le"), 200, []),
    "header": Reply(b"", 307, [("Location", f"https://h/{KEY}")]),
    "comment": Reply([f": {KEY}\n\nid: {KEY}\nevent: {KEY}\ndata: {KEY}\n\n".encode()], 200, SSE),
    "frames": reply(SAMPLES["bedrock"].answer(KEY, stream=True)),
}


@pytest.mark.parametrize("carrying", CARRIERS.values(), ids=CARRIERS)
def test_a_credential_reaches_the_provider_and_no_file_and_any_other_matches(provider, carrying):
    provider.answers(chat(f"You sent {KEY}."))
    with serving("record", provider) as proxy:
        assert KEY in proxy.send(**carrying(KEY)).body.decode()
        assert not shows(KEY, proxy.get("/__tapecheck/requests").body)
    assert KEY in repr(provider.seen)
    assert not shows(KEY, on_disk())
    with serving("replay") as proxy:
        for key in (KEY, OTHER, "test"):
            assert proxy.send(**carrying(key)).json() == chat(f"You sent {REDACTED}.")


@pytest.mark.parametrize("echo", ECHOES.values(), ids=ECHOES)
def test_an_echo_is_removed_wherever_it_is_and_replays_with_no_key(provider, echo):
    provider.answers(echo)
    with serving("record", provider) as proxy:
        proxy.send(headers=bearer(KEY))
    assert not shows(KEY, on_disk().replace(b"\0", b"")) and not shows(KEY, proxy.report)
    with serving("replay") as proxy:
        answer = proxy.send()
    assert answer.status == echo.status
    assert REDACTED in repr(answer) and KEY[-4:] not in repr(answer)


def test_a_key_in_the_environment_leaves_prompts_uploads_paths_and_names(provider, monkeypatch):
    def calls(proxy, key):
        return [
            proxy.send(ask(f"{key} fails")).status,
            proxy.send(**upload(f"KEY={key}".encode(), f"{key}.env")).status,
            proxy.get(f"/v1/keys/{key}?q={key}").status,
            proxy.send(cassette=f"test[{key}]").status,
        ]

    monkeypatch.setenv("ACME_API_KEY", KEY)
    with serving("record", provider) as proxy:
        calls(proxy, KEY)
    assert not shows(KEY, on_disk()) and not shows(KEY, proxy.report)
    monkeypatch.setenv("ACME_API_KEY", OTHER)
    with serving("replay") as proxy:
        assert calls(proxy, OTHER) == [200] * 4


def test_a_short_dummy_is_left_alone(provider):
    provider.answers(chat("This is a test."))
    with serving("record", provider) as proxy:
        proxy.send(ask("A test?"), headers=bearer("test"))
    (call,) = stored()
    assert (call["request"]["json"], call["response"]["json"]) == (ask("A test?"), chat("This is a test."))


def test_logs_reports_pending_files_and_misses_hold_no_secret(provider):
    reports = [word for suffix in ("json", "md", "xml", "html") for word in ("--report", f"out/report.{suffix}")]
    pasted = prefixed()
    with serving("record", provider) as proxy:
        proxy.send(ask("Hi"))
    provider.answers(chat(KEY, usage=KEY, **{KEY: pasted}), ECHOES["error"])
    for mode in ("verify", "replay"):
        with server(mode, "--upstream", provider.url, *reports) as proxy:
            proxy.send(ask("Hi"), headers=bearer(KEY))
            miss = proxy.send(ask(f"Hi {pasted} {KEY}"), f"{CHAT}?key={KEY}")
            refusal = proxy.send(b"x", headers={"Content-Encoding": KEY, **bearer(KEY)}, cassette=f"../{KEY}")
            told = proxy.get("/__tapecheck/requests").body + proxy.get("/__tapecheck/report").body + refusal.body
        written = on_disk() + proxy.output.encode() + told + (miss.body if mode == "replay" else b"")
        assert proxy.code == 1 and REDACTED.encode() in written
        assert not shows(KEY, written) and not shows(pasted, written)
    assert REDACTED.encode() in on_disk(".tapecheck/pending")


def test_a_redacted_query_matches_any_key_and_never_goes_live(provider):
    with serving("record", provider) as proxy:
        proxy.send(target="/v1/generate?api_key=fake-key-111")
    before = on_disk("cassettes")
    with serving("replay", provider) as proxy:
        statuses = [proxy.send(target=f"/v1/generate{query}").status for query in ("?api_key=fake-key-222", "")]
        statuses += [proxy.send(ask(prompt), "/v1/generate?api_key=fake-key-111").status for prompt in ("Hi", "New")]
    assert statuses == [200, 200, 200, 400]
    assert (len(provider.seen), on_disk("cassettes")) == (1, before) and b"fake-key" not in before


@pytest.mark.parametrize("name", ["Set-Cookie", "set-cookie"])
def test_cookies_stay_off_the_disk_in_both_directions(provider, name):
    provider.answers(Reply(chat("fake-in-111 fake-out-222"), headers=[*JSON, (name, "sid=fake-out-222; Path=/")]))
    with serving("record", provider) as proxy:
        assert proxy.send(headers={"Cookie": "sid=fake-in-111"}).header("set-cookie")
    assert len(stored()) == 1 and b"fake-" not in on_disk()


@pytest.mark.parametrize("flags", [{}, {"missing": True}, {"replace": True}])
def test_a_token_does_not_come_back_when_the_cassette_is_rewritten(provider, flags):
    for prompts, text, more in ((["a", "b"], "first", {}), (["a", "c"], "second", flags)):
        provider.answers(chat(f"{text} fake-token-333"))
        with serving("record", provider, name="one", **more) as proxy:
            for prompt in prompts:
                proxy.send(ask(prompt), headers=bearer("fake-token-333"))
        assert text.encode() in on_disk() and b"fake-token" not in on_disk()


def test_a_pattern_is_found_across_deltas(provider):
    configure("redact.patterns = ['fake-secret-\\w+']")
    provider.answers(Reply(chat_chunks("fake-sec", "ret-abcdef", "123456", " ok"), headers=SSE))
    with serving("record", provider) as proxy:
        proxy.send(ask(stream=True))
    deltas = [event["data"]["choices"][0]["delta"] for event in stored()[0]["response"]["sse"][:4]]
    assert [delta["content"] for delta in deltas] == [REDACTED, "", "", " ok"]


def test_replay_declares_the_length_of_the_redacted_body(provider):
    provider.answers({"access_token": made_up(length=60)})
    with serving("record", provider) as proxy:
        proxy.send()
    with serving("replay") as proxy, proxy.open() as answer:
        assert isinstance(answer, http.client.HTTPResponse)  # which raises on a short read
        assert answer.length == len(body := answer.read()) and json.loads(body) == {"access_token": REDACTED}


@pytest.mark.parametrize(
    "rule", ["personal = ['email']", "paths = ['$.input']", "paths = ['$.request.messages[*].content']"]
)
def test_requests_that_differ_only_in_a_personal_value_replay_in_order(provider, rule):
    configure(f"[redact]\n{rule}")
    prompts = ["Is ann@example.com a customer?", "Is bob@example.com a customer?"]
    provider.answers(chat("Yes."), chat("No."))
    with serving("record", provider) as proxy:
        live = [proxy.send(ask(prompt)).json() for prompt in prompts]
    assert not re.search(rb"ann\W|bob\W|example", on_disk())
    with serving("replay") as proxy:
        assert [proxy.send(ask(prompt)).json() for prompt in prompts] == live


PERSON = {"name": "José Núñez", "initials": "JN", "age": 47, "pets": ["ox", "emu"]}
BLANK = {"name": REDACTED, "initials": REDACTED, "age": 0, "pets": [REDACTED, REDACTED]}


def with_openai(url, stream, prompt, key=KEY):
    """Two turns of a tool loop. Gives the first answer's text and its call's name and arguments."""
    with openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0) as client:
        messages = [{"role": "system", "content": "Secret sauce"}, {"role": "user", "content": prompt}]

        def turn():
            if not stream:
                return client.chat.completions.create(model="m1", messages=messages).choices[0].message
            with client.chat.completions.stream(model="m1", messages=messages) as events:
                return events.get_final_completion().choices[0].message

        first = turn()
        call = first.tool_calls[0]
        messages += [first.to_dict(), {"role": "tool", "tool_call_id": call.id, "content": "Filed under 4711"}]
        turn()
        return first.content, call.function.name, json.loads(call.function.arguments)


def with_anthropic(url, stream, prompt, key=KEY):
    with anthropic.Anthropic(base_url=url, api_key=key, max_retries=0) as client:
        messages = [{"role": "user", "content": prompt}]
        request = {"model": "m1", "max_tokens": 9, "system": "Secret sauce", "messages": messages}

        def turn():
            if not stream:
                return client.messages.create(**request).content
            with client.messages.stream(**request) as events:
                return events.get_final_message().content

        text, call = turn()
        result = {"type": "tool_result", "tool_use_id": call.id, "content": "Filed under 4711"}
        messages += [{"role": "assistant", "content": [text, call]}, {"role": "user", "content": [result]}]
        turn()
        return text.text, call.name, call.input


@pytest.fixture(params=[("chat", with_openai), ("anthropic", with_anthropic)], ids=["openai", "anthropic"])
def sdk(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["plain", "streamed"])
def loop(request, sdk, provider):
    """Runs the SDK's tool loop in a mode, against a model that first says `text` and calls a tool."""
    (dialect, app), stream = sdk, request.param

    def run(mode, prompt="Who called?", text="Noted.", arguments=PERSON):
        first = SAMPLES[dialect].answer(text, calls=[Call(arguments=arguments)], stream=stream)
        provider.answers(reply(first), reply(SAMPLES[dialect].answer("Done.", stream=stream)))
        with serving(mode, provider) as proxy:
            result = app(proxy.url, stream, prompt, "dummy" if mode == "replay" else KEY)
        assert proxy.report.verdict == "ok" and not proxy.report.unused, proxy.findings
        return result

    return run


@pytest.mark.parametrize(
    ("path", "text", "arguments"),
    [
        ("$.tool_calls", "Noted.", BLANK),
        ("$.tool_calls[*].arguments.initials", "Noted.", PERSON | {"initials": REDACTED}),
        ("$.tool_calls[*].arguments.name", "Noted.", PERSON | {"name": REDACTED}),
        ("$.text", REDACTED, PERSON),
        ("$.input", "Noted.", PERSON),
    ],
)
def test_a_tool_loop_replays_and_verifies_with_paths(loop, path, text, arguments):
    configure(f"redact.paths = ['{path}']")
    assert loop("record") == ("Noted.", WEATHER.name, PERSON)
    assert bool(re.search(rb"Who.called|4711\b", on_disk())) == (path != "$.input")
    assert (b"Jos" in on_disk()) == (arguments["name"] != REDACTED)
    assert loop("replay") == (text, WEATHER.name, arguments)
    loop("verify")


@pytest.mark.parametrize(("path", "output"), [("$.output", BLANK), ("$.output.age", PERSON | {"age": 0})])
def test_structured_output_keeps_its_types(loop, path, output):
    configure(f"redact.paths = ['{path}']")
    loop("record", text=json.dumps(PERSON), arguments={})
    assert json.loads(loop("replay")[0]) == output


@pytest.mark.parametrize(("rule", "name"), [("", "password"), ("paths = ['$.tool_calls[*].arguments.to']", "to")])
def test_what_an_answer_shows_to_be_secret_leaves_the_prompt_and_still_replays(loop, rule, name):
    configure(f"[redact]\n{rule}")
    value = "Jane van der Doe" if rule else OTHER
    call = f"Use {value} now", f"Using {value}", {name: value}
    loop("record", *call)
    assert not shows(value, on_disk())
    assert loop("replay", *call) == (f"Using {REDACTED}", WEATHER.name, {name: REDACTED})
    loop("verify", *call)


@pytest.mark.parametrize("cassette", [None, "one", KEY], ids=["unnamed", "named", "named after it"])
def test_what_a_later_call_shows_to_be_secret_leaves_the_earlier_ones(provider, cassette):
    def calls(proxy):
        first = proxy.send(ask(KEY if cassette is None else f"Is {KEY} good?"), cassette=cassette)
        if proxy.get("/__tapecheck/health").json()["mode"] == "record":
            wait_until(lambda: shows(KEY, on_disk()))
        return first.status, proxy.send(ask("Hi"), headers=bearer(KEY)).status

    provider.answers(chat(f"{KEY} is good"))
    for _ in range(2):
        with serving("record", provider, succeeded=True) as proxy:
            calls(proxy)
        assert len(stored()) == 2 and not shows(KEY, on_disk()) and not shows(KEY, proxy.report)
    if cassette != KEY:
        with serving("replay") as proxy:
            assert calls(proxy) == (200, 200)


def test_the_first_requests_own_key_stays_out_of_its_cassettes_name(provider):
    with serving("record", provider) as proxy:
        proxy.send(headers=bearer(KEY), cassette=f"t-{KEY}")
    assert len(stored()) == 1 and not shows(KEY, on_disk()) and not shows(KEY, proxy.report)


def test_a_key_that_is_echoed_as_a_boundary_or_a_coding_goes_too(provider):
    body = f"--{KEY}\r\nA: b\r\n\r\ntext\r\n--{KEY}--\r\n"
    parts = Reply(body.encode(), headers=[("Content-Type", f"multipart/mixed; boundary={KEY}")])
    provider.answers(parts, Reply(b"x", headers=[("Content-Encoding", KEY)]))
    with serving("record", provider) as proxy:
        for prompt in ("parts", "coding"):
            proxy.send(ask(prompt), headers=bearer(KEY))
    assert not shows(KEY, on_disk())
    assert "Content-Encoding is none of" in proxy.report.model_dump_json()
    with serving("replay") as proxy:
        answer = proxy.send(ask("parts"))
    assert answer.body.decode() == body.replace(KEY, REDACTED)
    assert answer.header("content-type") == f"multipart/mixed; boundary={REDACTED}"


def test_a_placeholder_stands_for_a_dummy_or_no_key_but_not_for_other_words(provider):
    with serving("record", provider) as proxy:
        proxy.send(ask(f"Is {KEY} good?"), headers=bearer(KEY))
    with serving("replay") as proxy:
        for said, status in [("test", 200), ("", 200), (OTHER, 200), ("it", 400), ("the weather in Oslo", 400)]:
            assert proxy.send(ask(f"Is {said} good?"), headers=bearer("test")).status == status
        longer = ask(f"Is {OTHER}")
        longer["messages"].append({"role": "user", "content": " good?"})
        assert proxy.send(longer).status == 400


def test_a_path_into_a_streams_response_or_events(provider):
    provider.answers(Reply(chat_chunks("y", "es"), headers=SSE))
    for name, path in (("a", "$.response.choices[0].message.content"), ("b", "$.events[*].choices[*].delta")):
        configure(f"redact.paths = ['{path}']")
        with serving("record", provider, name=name) as proxy:
            proxy.send(ask(stream=True))
        events = stored(name)[0]["response"]["sse"]
        assert {event["data"]["choices"][0]["delta"]["content"] for event in events[:2]} - {""} == {REDACTED}
        assert events[-1] == {"text": "[DONE]"}


def test_with_digests_a_tool_loop_replays_and_verifies_under_match_rules(loop):
    configure("redact.prompts = true\nmatch.mask = ['run \\d+']")
    live = loop("record", "Who called in run 1?")
    assert loop("replay", "Who called in run 2?") == loop("verify", "Who called in run 3?") == live
    assert not re.search(rb"(?i)who.called|sauce|filed", on_disk())


@pytest.mark.parametrize("rule", ["", "paths = ['$.tool_calls[*].arguments.password']"])
def test_with_digests_a_password_from_the_prompt_still_replays(loop, rule):
    configure(f"[redact]\nprompts = true\n{rule}")
    loop("record", f"Log in with {OTHER}", f"Trying {OTHER}", {"password": OTHER})
    assert not shows(OTHER, on_disk())
    assert loop("replay", f"Log in with {OTHER}") == (f"Trying {REDACTED}", WEATHER.name, {"password": REDACTED})


def test_with_digests_uploads_numbers_echoes_and_misses_show_no_input(provider):
    def calls(url, run):
        with openai.OpenAI(base_url=f"{url}/v1", api_key=KEY, max_retries=0) as client:
            client.files.create(file=("merger-plan.txt", b"Buy Initech"), purpose="assistants")
            client.embeddings.create(model="m1", input=[918273, 645546])
            client.responses.create(model="m1", input="Buy Initech?", instructions="Be coy", metadata={"run": run})

    configure("redact.prompts = true\nmatch.ignore = ['$.request.metadata.run']")
    echo = SAMPLES["responses"].value() | {"instructions": "Be coy"}
    provider.answers({"id": "file-1", "filename": "merger-plan.txt"}, {"data": [{"embedding": [0.5]}]}, echo)
    with serving("record", provider) as proxy:
        calls(proxy.url, "1")
    with serving("replay") as proxy:
        calls(proxy.url, "2")
        miss = proxy.send({"model": "m1", "input": "Sell Initech?"}, "/v1/responses")
    assert miss.status == 400
    assert not re.search(rb"(?i)merger|initech|918273|coy", on_disk() + miss.body + repr(proxy.report).encode())


def test_the_configs_in_the_docs_load_and_their_commands_run(provider):
    page = (DOCS / "redaction.md").read_text()
    for block in re.findall(r"```toml\n(.*?)```", page, re.S):
        assert "redact" in tomllib.loads(block)
        configure(block)
        with serving("record", provider, name="billing/refund", replace=True) as proxy:
            proxy.send(ask("Mail jane@example.com about ACME-123456", user="Jane Doe"))
        assert not re.search(rb"(?i)jane|123456", on_disk("cassettes"))
    for line in "".join(re.findall(r"```sh\n(.*?)```", page, re.S)).splitlines():
        assert cli(*line.partition("#")[0].split()[1:]).returncode == 0, line


@pytest.mark.parametrize(
    "sent",
    [Request("GET", f"/v1/files/{KEY}"), Request("POST", "/", body=Body("json", {KEY: 1}))],
    ids=["path", "name"],
)
def test_what_was_clean_is_searched_anew_for_a_later_secret(sent):
    redactor = Redactor()
    assert redactor.request_again(sent) == sent
    redactor.secrets.learn([KEY])
    assert KEY not in repr(redactor.request_again(sent)) and REDACTED in repr(redactor.request_again(sent))
