from tests.support.proxy import cli


def test_the_demo_catches_the_rename_and_leaves_nothing_behind(project):
    result = cli("demo", env={"TAPECHECK_CASSETTES": "elsewhere", "OPENAI_BASE_URL": "http://127.0.0.1:1"})
    assert result.returncode == 0, result.stdout
    assert "usage.prompt_tokens is renamed to usage.input_tokens" in result.stdout
    assert list(project.iterdir()) == []
