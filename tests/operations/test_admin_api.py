import csv
import io

import pytest

from support.crowd import crowd


def test_a_sign_up_flow(gateway):
    admin = gateway.admin
    assert (
        admin.post("/v1/admin/orgs", json={"name": "Zoë / 100%", "max_streams": 2}).json()["max_streams"] == 2
    )
    assert admin.post("/v1/admin/orgs", json={"name": " ZOE\u0308  / 100% "}).status_code == 409
    client = gateway.new_key("zoë / 100%", name="site")
    assert client.chat().status_code == 402
    payment = {"org": client.org, "amount_micro": 5000, "reference": "pay_1"}
    assert {answer.status for answer in crowd([admin] * 20, payment, path="/v1/admin/credit/add")} == {200}
    assert admin.post("/v1/admin/credit/add", json=payment).json()["repeated"]
    assert admin.post("/v1/admin/credit/add", json=payment | {"org": admin.org}).status_code == 409
    client.chat()
    assert admin.get("/v1/admin/orgs/Zoë%20%2F%20100%25").json()["balance_micro"] == 4930
    assert [org["name"] for org in admin.get("/v1/admin/orgs", params={"search": "%"}).json()["results"]] == [
        "Zoë / 100%"
    ]
    refund = admin.post("/v1/admin/credit/remove", json={"org": client.org, "amount_micro": 5000}).json()
    assert (refund["amount_micro"], refund["shortfall_micro"], refund["balance_micro"]) == (-4930, 70, 0)
    assert client.key not in admin.get("/v1/admin/keys").text


@pytest.mark.parametrize("name", ["Acme\u00a0Inc", "نرم\u200cافزار", "👩\u200d💻", "山田\u3000商店"])
def test_a_name_may_hold_any_space_or_joiner(gateway, name):
    admin = gateway.admin
    assert admin.post("/v1/admin/orgs", json={"name": name}).json()["name"] == name
    assert admin.post("/v1/admin/keys", json={"org": f"{name}\r\n"}).json()["org"] == name
    assert admin.post("/v1/admin/keys", json={"org": f"{name}\0"}).status_code == 404
    found = admin.get("/v1/admin/orgs", params={"search": name}).json()["results"]
    assert [org["name"] for org in found] == [name]


def test_calls_are_paged_and_filtered(gateway, client):
    ids = [client.chat(headers={"pramaan-end-user": f"u{n % 2}"}).headers["x-request-id"] for n in range(5)]

    def page(**query):
        return gateway.admin.get("/v1/admin/calls", params={"org": client.org, **query}).json()

    first = page(limit=3)
    second = page(limit=3, before=first["next_before"])
    assert ([row["id"] for row in first["results"] + second["results"]], second["next_before"]) == (
        ids[::-1],
        None,
    )
    assert [row["id"] for row in page(end_user="u1")["results"]] == [ids[3], ids[1]]
    assert page(outcome="broken")["results"] == []


def test_the_csv_is_safe_to_open(gateway, client):
    for end_user in ("=cmd|x", "a;+1", '-2,"3'):
        client.chat(headers={"pramaan-end-user": end_user})
    answer = gateway.admin.get(
        "/v1/admin/usage", params={"org": client.org, "by": "end_user", "format": "csv"}
    )
    rows = csv.DictReader(io.StringIO(answer.content.decode("utf-8-sig")))
    assert {row["end_user"] for row in rows} == {"'=cmd|x", "a;'+1", "'-2,\"3"}


@pytest.mark.parametrize(
    ("path", "body", "status", "named"),
    [
        ("orgs", {"name": " "}, 400, "empty"),
        ("orgs", {"name": "x" * 257}, 400, "256 bytes"),
        ("orgs", {"name": "x", "credit": 5}, 400, "`credit`"),
        ("credit/add", {"org": "x", "amount_micro": 1.5}, 400, "amount_micro"),
        ("credit/add", {"org": "nobody", "amount_micro": 1}, 404, "nobody"),
        ("keys/one/revoke", {}, 400, "id"),
        ("keys/999999/rotate", {}, 404, "999999"),
    ],
)
def test_bad_input_is_named(gateway, path, body, status, named):
    answer = gateway.admin.post(f"/v1/admin/{path}", json=body)
    assert (answer.status_code, named in answer.json()["error"]["message"]) == (status, True)


def test_every_route_but_the_open_ones_needs_a_key_and_admin_routes_an_admin(gateway, client):
    nobody, open_paths = gateway.client(), set()
    for path, methods in nobody.get("/openapi.json").json()["paths"].items():
        for method in methods:
            if nobody.request(method, path).status_code != 401:
                open_paths.add(path.removeprefix("/api"))
            if path.startswith("/v1/admin/"):
                assert client.request(method, path).status_code == 403
    assert open_paths == {"/", "/health", "/health/live", "/health/ready", "/openapi.json"}
