import pytest
import scenes


def rendered(client, text):
    return client.post("/v1/markdown", json={"blocks": [text]}).json()["html"][0]


def test_files_need_no_key_carry_the_policy_and_are_revalidated(gateway):
    anyone = gateway.client()
    for path, kind in (
        ("/", "text/html"),
        ("/static/app.js", "text/javascript"),
        ("/static/logo.svg", "image/svg"),
    ):
        answer = anyone.get(path)
        assert answer.headers["content-type"].startswith(kind)
        assert "default-src 'none'; script-src 'self';" in answer.headers["content-security-policy"]
        assert anyone.get(path, headers={"if-none-match": answer.headers["etag"]}).status_code == 304
    assert anyone.get("/static/..%2Fapp.py").status_code == 404


@pytest.mark.parametrize(
    "text",
    [
        "<b onclick=x>",
        "[a](javascript:x)",
        "[a](JaVaScRiPt&colon;x)",
        "<data:text/html,x>",
        "![a](data:image/png,x)",
        "[a](/v1/me)",
    ],
)
def test_markup_and_addresses_that_are_not_on_the_web_stay_text(client, text):
    assert "<" not in rendered(client, text).removeprefix("<p>").removesuffix("</p>\n")


def test_an_image_becomes_a_button(client):
    html = rendered(client, '![<"a">](https://example.com/a.png?b="c")')
    button = '<button type="button" class="held-image" data-src="https://example.com/a.png?b=%22c%22">'
    assert html == f"<p>{button}&lt;&quot;a&quot;&gt;</button></p>\n"


def test_markdown_needs_a_key_and_has_a_limit(gateway, client):
    assert gateway.client().post("/v1/markdown", json={"blocks": []}).status_code == 401
    answer = client.post("/v1/markdown", json={"blocks": ["a" * 100_001] * 2})
    assert (answer.status_code, "200,000" in answer.json()["error"]["message"]) == (400, True)


@pytest.mark.parametrize(
    "text",
    [scenes.SPARSE_TABLE, f"[a]: http://a/{'x' * 50_000}\n\n{'[a] ' * 30_000}", "- " * 10 + "deep"],
    ids=["table", "links", "nesting"],
)
def test_markdown_that_would_swell_or_lose_text_is_left_out_and_the_rest_is_rendered(client, text):
    answer = client.post("/v1/markdown", json={"blocks": ["one", text, "two"]})
    assert answer.json() == {"html": ["<p>one</p>\n", None, "<p>two</p>\n"]}


def test_a_long_table_is_rendered(client):
    assert rendered(client, "|a|b|\n|-|-|\n" + "|one|**two**|\n" * 5000).count("<strong>") == 5000
