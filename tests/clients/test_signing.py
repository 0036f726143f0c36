"""Bedrock calls are signed again for the upstream, which checks them by itself."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import boto3
import pytest

from tapecheck.dialects.presets import PRESETS
from tests.clients.bench import AWS
from tests.clients.sigv4 import ACCESS_KEY, SECRET_KEY, signed_region
from tests.support.provider import Reply
from tests.support.proxy import cli, everything_in, serving, stored
from tests.support.samples import SAMPLES, TEXT

pytestmark = pytest.mark.usefixtures("project")
BEDROCK = SAMPLES["bedrock"]
PATH = "/bedrock" + BEDROCK.path()
TOKEN = "made-up-session-ticket-0004"


@pytest.fixture
def keys(monkeypatch):
    for name, value in AWS.items():
        monkeypatch.setenv(name, value)


def signature(region="eu-west-3"):
    scope = f"Credential=THEAPPSOWNID0005/20260101/{region}/bedrock/aws4_request"
    return {"Authorization": f"AWS4-HMAC-SHA256 {scope}, SignedHeaders=host, Signature=00"}


def recording(provider):
    return serving("record", upstream=f"bedrock={provider.url}")


def refusal(provider, headers=None):
    with recording(provider) as proxy:
        answer = proxy.send(BEDROCK.request(), PATH, headers=headers or signature())
    assert (provider.seen, stored(), proxy.report.verdict) == ([], [], "inconclusive")
    assert answer.json()["message"].removeprefix("tapecheck: ") in proxy.findings[0].message
    return answer.json()["message"]


@pytest.mark.parametrize(
    ("model", "on_the_wire"),
    [
        ("amazon.nova-lite-v1:0", "amazon.nova-lite-v1%3A0"),
        (
            "arn:aws:bedrock:eu-west-3:123456789012:inference-profile/eu.amazon.nova-lite-v1:0",
            "arn%3Aaws%3Abedrock%3Aeu-west-3%3A123456789012%3Ainference-profile%2Feu.amazon.nova-lite-v1%3A0",
        ),
    ],
)
def test_boto3_gets_through_with_a_good_signature(stand_in, keys, model, on_the_wire):
    for mode in ("record", "verify", "replay"):
        with serving(mode, upstream=f"bedrock={stand_in.url}") as proxy:
            client = boto3.Session().client("bedrock-runtime", "eu-west-3", endpoint_url=f"{proxy.url}/bedrock")
            answer = client.converse(modelId=model, **BEDROCK.request("Været?"))
        assert (answer["output"]["message"]["content"], proxy.report.verdict) == ([{"text": TEXT}], "ok")
    assert [(r.target, signed_region(r)) for r in stand_in.seen] == [
        (f"/model/{on_the_wire}/converse", "eu-west-3")
    ] * 2


def test_the_stand_in_refuses_the_apps_own_signature(stand_in, keys):
    """Under another name the route is not signed for, so the user's credentials go nowhere else."""
    with serving("record", upstream=f"other={stand_in.url}") as proxy:
        client = boto3.Session().client("bedrock-runtime", "eu-west-3", endpoint_url=f"{proxy.url}/other")
        with pytest.raises(client.exceptions.ClientError, match="wrong key or signature"):
            client.converse(modelId="m1", **BEDROCK.request())


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer a-bedrock-api-key"}])
def test_what_was_not_signed_is_not_signed(provider, keys, headers):
    with recording(provider) as proxy:
        proxy.send(BEDROCK.request(), PATH, headers=headers)
    assert provider.seen[0].all("authorization") == list(headers.values())


def test_a_query_a_base_path_and_repeated_headers_are_signed(provider, keys):
    headers = [*signature().items(), ("X-Amz-Meta", "a  b"), ("X-Amz-Meta", "c"), ("X-Amz-Security-Token", "the-apps")]
    with serving("record", upstream=f"bedrock={provider.url}/gateway") as proxy:
        proxy.get("/bedrock/async-invoke?sortBy=x&nextToken=a%2Fb%3D", headers=headers)
    assert (signed_region(provider.seen[0]), provider.seen[0].all("x-amz-security-token")) == ("eu-west-3", [])


def test_a_profile_and_its_token_are_used(stand_in, monkeypatch):
    write_profile(monkeypatch)
    with recording(stand_in) as proxy:
        assert proxy.send(BEDROCK.request(), PATH, headers=signature()).status == 200
    assert stand_in.seen[0].all("x-amz-security-token") == [TOKEN]


def write_profile(monkeypatch):
    lines = f"aws_access_key_id={ACCESS_KEY}", f"aws_secret_access_key={SECRET_KEY}", f"aws_session_token={TOKEN}"
    Path("aws_shared_credentials_file").write_text("\n".join(["[work]", *lines]))
    monkeypatch.setenv("AWS_PROFILE", "work")


def test_resend_signs_with_the_environments_region(stand_in, keys):
    with recording(stand_in) as proxy:
        proxy.send(BEDROCK.request(), PATH, headers=signature())
    resend = "verify", "--resend", "--upstream", f"bedrock={stand_in.url}"
    result = cli(*resend, env={"AWS_REGION": "ap-south-1"})
    assert result.returncode == 0, result.stderr
    assert list(map(signed_region, stand_in.seen)) == ["eu-west-3", "ap-south-1"]


def test_without_any_region_the_message_names_the_variable(provider, keys):
    assert "set AWS_REGION" in refusal(provider, {"Authorization": "AWS4-HMAC-SHA256 _redacted_"})


def test_without_the_extra_the_message_names_it(provider, keys, monkeypatch):
    monkeypatch.setitem(sys.modules, "botocore.session", None)
    assert "pip install 'tapecheck[bedrock]'" in refusal(provider)


def test_without_credentials_the_message_says_where_to_put_them(provider):
    assert "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE" in refusal(provider)


def test_a_profile_that_does_not_exist_is_named(provider, monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "nowhere")
    assert "(nowhere) could not be found" in refusal(provider)


@pytest.mark.parametrize("origin", ["https://site.example", "null", "http://localhost.site.example:80"])
def test_a_foreign_web_page_gets_nothing_signed(provider, keys, origin):
    assert "web page" in refusal(provider, signature() | {"Origin": origin})


def test_a_local_web_page_does(stand_in, keys):
    with recording(stand_in) as proxy:
        assert (
            proxy.send(BEDROCK.request(), PATH, headers=signature() | {"Origin": "http://localhost:5173"}).status == 200
        )


@pytest.mark.parametrize(("signed_for", "used"), [("ap-south-1", "ap-south-1"), ("x.example#", "eu-west-1")])
def test_the_apps_region_decides_the_default_upstream(provider, keys, monkeypatch, signed_for, used):
    monkeypatch.setitem(PRESETS, "bedrock", replace(PRESETS["bedrock"], url=provider.url + "/{region}"))
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    with serving("record") as proxy:
        proxy.send(BEDROCK.request(), PATH, headers=signature(signed_for))
    assert (provider.seen[0].target, signed_region(provider.seen[0])) == (f"/{used}{BEDROCK.path()}", used)


def test_credentials_that_only_the_proxy_knows_reach_no_file(provider, monkeypatch):
    write_profile(monkeypatch)
    secrets = ACCESS_KEY, SECRET_KEY, TOKEN
    provider.answers(Reply({"message": f"the canonical request had {' and '.join(secrets)} in it"}, 403))
    with recording(provider) as proxy:
        proxy.send(BEDROCK.request(), PATH, headers=signature())
    written = everything_in("cassettes").decode() + json.dumps(proxy.report.model_dump(), default=str)
    assert "the canonical request had" in written
    assert [secret for secret in secrets if secret in written] == []


def test_a_call_that_cannot_be_signed_is_not_worth_a_retry(provider):
    with recording(provider) as proxy:
        assert proxy.send(BEDROCK.request(), PATH, headers=signature()).status == 400
