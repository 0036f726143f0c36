from pathlib import Path

import pytest

from tapecheck.config.load import load_settings
from tapecheck.config.upstreams import Routes
from tapecheck.errors import ConfigError

pytestmark = pytest.mark.usefixtures("project")


def test_flag_beats_variable_beats_file():
    Path("tapecheck.toml").write_text('name = "file"\nport = 1\nhost = "::1"\nstrict = true')
    variables = {"TAPECHECK_NAME": "variable", "TAPECHECK_PORT": "2", "TAPECHECK_HOST": "", "TAPECHECK_STRICT": "0"}
    settings = load_settings(None, {"name": "flag", "port": None}, variables)
    assert (settings.name, settings.port, settings.host, settings.strict) == ("flag", 2, "::1", False)


def test_pyproject_serves_where_there_is_no_tapecheck_toml():
    Path("pyproject.toml").write_text('[project]\nname = "app"\n[tool.tapecheck]\nbase-url-env = "LLM_URL"')
    assert load_settings().base_url_env == "LLM_URL"
    Path("tapecheck.toml").write_text("")
    assert load_settings().base_url_env == "BASE_URL"


def test_paths_count_from_the_config_file():
    Path("sub").mkdir()
    Path("sub/t.toml").write_text('cassettes = "tapes"\nreport = "r.json"')
    settings = load_settings(environment={"TAPECHECK_CONFIG": "sub/t.toml"})
    assert (settings.cassettes, settings.report) == (Path("sub/tapes"), [Path("sub/r.json")])


@pytest.mark.parametrize(
    "text", ['upstream = ["a=http://x", "b=http://y"]', '[upstream]\na = "http://x"\nb = "http://y"']
)
def test_upstreams_as_a_list_a_table_or_a_variable(text):
    Path("tapecheck.toml").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    from_variable = load_settings(environment={"TAPECHECK_UPSTREAM": "a=http://x, b=http://y"})
    assert load_settings().upstream == from_variable.upstream == ["a=http://x", "b=http://y"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('casettes = "x"', "casettes: unknown key; did you mean cassettes?"),
        ("[redact]\npath = []", "redact.path: unknown key; did you mean paths?"),
        ("port = 99999", "port: Input should be less than or equal to 65535"),
        ("[match]\nmask = ['(']", "match.mask[0]: '(' is not a regular expression"),
        ("[match]\nignore = ['$.request[']", "match.ignore[0]: '$.request[' is not a JSONPath"),
        ("[match]\nignore = ['$.metadata']", "must start with $.request"),
        ('upstream = ["http://x", "http://y"]', "more than one upstream"),
        ('cassettes = "a\\u0000"', "cassettes: a path cannot hold a NUL"),
        ('report = ["~a\\u0000.json"]', "report: a path cannot hold a NUL"),
        ("\nport = ", "not valid TOML"),
    ],
)
def test_a_mistake_is_named_with_its_place(text, message):
    Path("tapecheck.toml").write_text(text)
    with pytest.raises(ConfigError, match=r"^tapecheck\.toml: ") as error:
        load_settings()
    assert message in str(error.value)


def test_a_mistake_in_a_variable_names_the_variable_and_not_its_value():
    with pytest.raises(ConfigError, match=r"^TAPECHECK_KEY_ENV: give the name") as error:
        load_settings(environment={"TAPECHECK_KEY_ENV": "pasted-key-value"})
    assert "pasted" not in str(error.value)


def test_the_proxy_is_never_its_own_upstream():
    with pytest.raises(ConfigError, match="this proxy itself"):
        Routes(["http://localhost:8273"], {}, 8273)
    routes = Routes([], {"OPENAI_BASE_URL": "http://127.0.0.1:8273/openai"}, 8273)
    assert routes.by_name["openai"].base == "https://api.openai.com/v1"


def test_the_port_variable_that_kubernetes_sets_is_passed_over():
    assert load_settings(environment={"TAPECHECK_PORT": "tcp://127.0.0.1:8273"}).port is None


def test_a_tilde_in_a_config_file_is_the_home_folder():
    Path("tapecheck.toml").write_text('ca_bundle = "~/ca.pem"')
    assert load_settings().ca_bundle == Path.home() / "ca.pem"
