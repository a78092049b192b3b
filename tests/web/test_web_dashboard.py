import csv
import re
import subprocess
import sys
from contextlib import closing

import pytest
from playwright.sync_api import expect

from support.gateway import Gateway, settings_for

MARKUP = '<img src=x onerror="window.ran=1">/#?%'
PAGES = ("Overview", "Usage", "Calls", "Organisations", "Keys", "Agents", "Configuration", "Logs")


@pytest.fixture
def admin(visit, gateway):
    visit.open(gateway.url, gateway.admin.key)
    visit.page.get_by_role("link", name="Dashboard").click()
    return visit


def open_page(visit, title):
    visit.page.get_by_role("navigation", name="Pages").get_by_role("link", name=title).click()
    expect(visit.page.get_by_role("heading", level=1)).to_have_text(title)
    expect(visit.page.locator("[aria-busy]")).to_have_count(0)


def shown_secret(visit):
    secret = visit.page.locator(".secret code").inner_text()
    visit.submit("Done")
    return secret


def figure(visit, label):
    return visit.page.locator(".figures .card", has=visit.page.get_by_text(label, exact=True)).locator(
        "strong"
    )


def test_a_new_organisation_spends_and_is_found_in_the_chart_the_csv_and_the_calls(admin, gateway):
    page, name = admin.page, f"=Ácme {MARKUP}"
    open_page(admin, "Organisations")
    admin.button("New organisation").click()
    admin.submit("Create", name=name, credit="1,005.07")
    expect(page.get_by_role("heading", name=name)).to_be_visible()
    admin.button("New key").click()
    admin.check_accessibility()
    admin.submit("Create", name=MARKUP)
    customer = gateway.client(shown_secret(admin), name)
    assert customer.chat(headers={"Pramaan-End-User": MARKUP}).status_code == 200
    assert customer.balance()["balance_micro"] == 1_005_070_000 - 70

    open_page(admin, "Usage")
    page.get_by_label("Organisation").fill(name)
    expect(page.locator(".columns")).to_have_attribute("aria-label", re.compile(r"^[^,]+: \$0\.00007$"))
    for by, label in (
        ("model", "m"),
        ("key", f"{name} / {MARKUP}"),
        ("end_user", f"{name} / {MARKUP}"),
        ("org", name),
    ):
        page.get_by_label("By", exact=True).select_option(by)
        expect(page.locator(".bars > span")).to_have_text([label, "$0.00007"])
    with page.expect_download() as download:
        admin.button("Download CSV").click()
    (row,) = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert (row["org"], row["calls"], row["spend_micro"]) == (f"'{name}", "1", "70")

    page.get_by_role("link", name=name).click()
    (call,) = customer.calls()
    expect(page.locator("tbody td")).to_contain_text(
        [call["id"], name, "scripted/real-name", "Finished", "10", "5", "$0.00007"]
    )
    admin.button(call["id"]).click()
    expect(page.get_by_role("dialog", name="A charge of $0.00007")).to_contain_text(f"End user{MARKUP}")
    admin.submit("Done")
    for title in PAGES:
        open_page(admin, title)
        expect(page.locator(".page img, .notice")).to_have_count(0)
        admin.check_accessibility()
    assert page.evaluate("window.ran") is None


def test_top_up_refund_cap_and_suspend(admin, client):
    admin.go(f"orgs?name={client.org}")
    admin.button("Top up").click()
    admin.submit("Add credit", amount="0.0000001", reference=client.org)
    expect(admin.page.get_by_role("alert")).to_contain_text("more than six decimal places")
    admin.submit("Add credit", amount="8.2")
    expect(figure(admin, "Balance")).to_have_text("$9.20")
    admin.button("Top up").click()
    admin.submit("Add credit", amount="8.2", reference=client.org)
    expect(admin.page.locator(".toast")).to_contain_text("counted already")
    admin.button("Set limits").click()
    admin.submit("Save", daily_cap_micro="1234.5")
    expect(admin.page.locator(".facts")).to_contain_text("$1,234.50 a day")
    admin.button("Set limits").click()
    admin.submit("Save", streams="3")
    expect(admin.page.locator(".facts")).to_contain_text("$1,234.50 a dayStreams at once3")
    admin.button("Refund").click()
    admin.submit("Take credit back", amount="10")
    expect(admin.page.locator(".toast")).to_have_text("Took back $9.20. The free balance was $0.80 short.")
    for action, state, status in (("Suspend", "Suspended", 403), ("Resume", "No credit", 402)):
        admin.button(action).click()
        admin.submit(action)
        expect(admin.page.locator(".facts")).to_contain_text(state)
        assert client.chat().status_code == status


def test_typed_dollars_are_converted_exactly_or_refused(admin):
    amounts = {
        "1.005": 1_005_000,
        "$ 1": None,
        "$.07": 70_000,
        "999,999,999.999999": 10**15 - 1,
        "2.5000000": 2_500_000,
    }
    amounts |= dict.fromkeys(("", ".", "-1", "1,5", "0,500", "1e3", "0.0000005", "1000000000.000001"))
    script = """async texts => {
        const {toMicro} = await import("./static/format.js");
        return texts.map(text => { try { return toMicro(text) } catch { return null } });
    }"""
    assert admin.page.evaluate(script, list(amounts)) == list(amounts.values())


def test_a_key_is_capped_rotated_and_revoked(admin, gateway, client):
    admin.go(f"keys?org={client.org}")
    admin.button("Edit").click()
    admin.submit("Save", name="billing", models="m", monthly_cap_micro="5")
    expect(admin.page.locator("tbody tr")).to_have_text(re.compile(r"billing.*userm\$5.00 a month"))
    admin.button("Rotate").click()
    admin.submit("Rotate")
    rotated = gateway.client(shown_secret(admin))
    assert (client.chat().status_code, rotated.chat().status_code) == (401, 200)
    admin.button("Revoke").click()
    admin.submit("Revoke")
    expect(admin.page.locator("tbody")).to_contain_text("Revoked")
    assert rotated.chat().status_code == 401


def test_an_admin_stays_signed_in_through_a_rotation_and_not_a_revocation(visit, gateway, client):
    visit.expected_error = "status of 401"
    visit.open(gateway.url, gateway.new_key(client.org, role="admin").key)
    visit.go(f"keys?org={client.org}")
    own = visit.page.locator("tr", has_text="Yours")
    own.get_by_role("button", name="Rotate").click()
    visit.submit("Rotate")
    shown_secret(visit)
    own.get_by_role("button", name="Revoke").click()
    visit.submit("Revoke")
    expect(visit.page.get_by_role("alert")).to_contain_text("has been revoked")
    expect(visit.button("Sign in")).to_be_visible()


def test_calls_are_paged_and_filtered(admin, client):
    for _ in range(51):
        client.chat()
    admin.go(f"calls?org={client.org}")
    rows = admin.page.locator("tbody .id")
    expect(rows).to_have_count(50)
    admin.button("Show more").click()
    expect(rows).to_have_text([call["id"] for call in reversed(client.calls())])
    admin.page.get_by_label("Outcome").select_option("broken")
    expect(admin.page.get_by_text("No call matches")).to_be_visible()


def test_an_agent_is_created_edited_and_deleted(admin, gateway):
    def saved():
        return gateway.admin.get("/api/agents/definitions").json()["agents"]

    open_page(admin, "Agents")
    admin.button("New agent").click()
    admin.page.get_by_label("internet_search").uncheck()
    admin.submit("Create", name="Scout", instructions="Cite sources.")
    admin.button("Edit").click()
    admin.submit("Save", description="Finds things", temperature="0")
    expect(admin.page.locator("tbody")).to_contain_text("Finds things")
    assert [(each["instructions"], each["tools"], each["temperature"]) for each in saved()] == [
        ("Cite sources.", [], 0)
    ]
    admin.button("Delete").click()
    admin.submit("Delete")
    expect(admin.page.get_by_text("No agent is defined")).to_be_visible()
    assert saved() == []


def test_a_member_signs_in_sees_only_their_own_usage_and_signs_out(visit, gateway, client):
    page, visit.expected_error = visit.page, "status of 401"
    client.chat()
    gateway.new_org().chat()
    visit.open(f"{gateway.url}/#/orgs")
    page.get_by_label("Key").fill("wrong")
    visit.button("Sign in").click()
    expect(page.get_by_role("alert")).to_contain_text("This key is unknown")
    visit.check_accessibility()
    page.get_by_label("Key").fill(f" {client.key} ")
    visit.button("Sign in").click()
    expect(page.get_by_role("navigation", name="Pages").get_by_role("link")).to_have_text(["Usage"])
    expect(figure(visit, "Balance")).to_have_text("$0.99993")
    expect(figure(visit, "Calls")).to_have_text("1")
    assert not any("/admin/" in url for url in visit.requests)
    visit.button("Sign out").click()
    expect(visit.button("Sign in")).to_be_visible()
    assert page.evaluate("localStorage.length + sessionStorage.length") == 0


def test_the_drawer_and_the_theme_on_a_phone(admin):
    page = admin.page
    page.set_viewport_size({"width": 390, "height": 800})
    admin.button("Menu").click()
    admin.button("Switch between light and dark").click()
    open_page(admin, "Keys")
    expect(page.get_by_role("complementary")).to_be_hidden()
    page.reload()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")


def test_without_agents_there_is_only_the_dashboard(visit, upstream, tmp_path):
    with closing(Gateway(tmp_path, settings_for(upstream.url, server={"serve_agents": False}))) as server:
        visit.open(server.url, server.admin.key)
        expect(figure(visit, "Calls today")).to_have_text("0")
        expect(visit.page.get_by_role("navigation").get_by_role("link")).to_have_text(list(PAGES[:5]))


HOST = """
import socket, uvicorn, weirgate
from fastapi import FastAPI

host, listener = FastAPI(), socket.create_server(("127.0.0.1", 0))
host.mount("/llm", weirgate.create_app("weirgate.toml", authenticate=lambda scope: {org!r}))
print(listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(host, log_level="error")).run([listener])
"""


def test_the_page_works_under_a_prefix_with_the_hosts_own_login(visit, gateway, client):
    command = [sys.executable, "-c", HOST.format(org=client.org)]
    with subprocess.Popen(command, cwd=gateway.folder, stdout=subprocess.PIPE) as host:
        try:
            visit.open(address := f"http://127.0.0.1:{int(host.stdout.readline())}/llm")
            expect(visit.say("Hi").locator(".prose")).to_have_text("Hello there")
            assert all(url.startswith(address) for url in visit.requests)
        finally:
            host.kill()
