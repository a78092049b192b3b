import csv
import json
import re
import subprocess
import sys

import pytest

from support import frames
from support.gateway import Gateway, eventually, parse_events, run_command, settings_for, toml
from support.model import model_path
from support.needs import program
from support.upstream import Status


@pytest.fixture
def first_run(tmp_path):
    started = []

    def start(*flags):
        started.append(Gateway(tmp_path, None, *flags))
        keys = re.findall(r"^  (?:admin )?key +(\S+)$", started[-1].output, re.M)
        return started[-1], *map(started[-1].client, keys)

    yield start
    for gateway in started:
        gateway.close()


def test_the_first_run_prints_keys_once_and_a_curl_line_that_works_as_pasted(first_run):
    gateway, user, admin = first_run()
    program("curl")
    line = re.search(r"^  (curl .*)$", gateway.output, re.M)[1]
    events = parse_events(subprocess.run(line, shell=True, capture_output=True, text=True, timeout=30).stdout)
    assert (events[-1][1]["result"]["text"], events[-1][1]["price_micro"], len(events)) == (
        "Say hello to the world.",
        1000,
        7,
    )
    assert gateway.url.startswith("http://127.0.0.1:")
    for words in ("echo is no model", "weirgate serve --upstream", "$0.15 in and $0.60 out", user.key):
        assert words in gateway.output
    assert [each.get("/v1/admin/orgs").status_code for each in (user, admin)] == [403, 200]
    said = gateway.command("chat", "one two", env={"WEIRGATE_URL": gateway.url, "WEIRGATE_KEY": user.key})
    assert (said.stdout, said.stderr) == ("one two\n", "[$0.001; 2 tokens in, 2 out]\n")
    assert "unknown" in gateway.command("chat", "Hi", "--url", gateway.url, "--key", "no").stderr
    latin = gateway.command(
        "chat", "-", "--url", gateway.url, "--key", "no", input="café", encoding="latin-1"
    )
    assert latin.stderr == "Error: standard input is not UTF-8 text\n"
    gateway.stop()
    gateway.start()
    assert ("wg_" in gateway.output, user.balance()["balance_micro"]) == (False, 9_998_000)


@pytest.mark.parametrize(
    ("price", "price_micro"), [((), 1000), (("--price", "$2", "10"), 70), (("--price", 0, 0), 0)]
)
def test_flags_make_a_model_without_a_file(first_run, upstream, price, price_micro):
    _, user, _ = first_run("--upstream", upstream.url, "--model", "org/name", *price)
    assert user.events()[-1][1]["price_micro"] == price_micro
    assert upstream.usual.requests[-1]["model"] == "org/name"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a second loopback address")
def test_chat_finds_the_configured_host(first_run):
    gateway, user, _ = first_run("--host", "127.0.0.2")
    gateway.write_settings({"server": {"host": "127.0.0.2", "port": gateway.port}})
    assert gateway.command("chat", "one", "--key", user.key).stdout == "one\n"


def test_the_local_flag_serves_a_model_file(first_run):
    _, user, _ = first_run("--local", model_path())
    assert user.chat("Say hello.", maxTokens=3).json()["usage"]["outputTokens"] == 3


def test_commands_reach_a_running_server(serve, database):
    gateway = serve(database=database)

    def run(*arguments):
        done = gateway.command(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    run("org", "add", "[b]Acme", "--credit", "1.50", "--daily-cap", "1", "--max-streams", "3")
    client = gateway.client(
        run("key", "add", "[B]ACME ", "--name", "=1+1", "--models", "m").removesuffix("\n")
    )
    client.chat(headers={"pramaan-end-user": "@ada"})
    assert "$1.49993" in run("org", "list").partition("[b]Acme")[2]
    assert "Added $2.00" in run("credit", "add", "[b]acme", "2", "--reference", "pay_1")
    assert "already counted" in run("credit", "add", "[b]acme", "2.00", "--reference", "pay_1")
    assert (
        "another organisation or amount"
        in gateway.command("credit", "add", "[b]acme", "3", "--reference", "pay_1").stderr
    )
    assert "fell short by $1.50007" in run("credit", "remove", "[b]acme", "5")
    run("org", "set", "[b]acme", "--daily-cap", "none", "--suspend")
    eventually(lambda: client.get("/v1/balance").status_code == 403)
    run("org", "set", "[b]acme", "--resume")
    rotated = gateway.client(run("key", "rotate", 1).strip())
    eventually(lambda: client.get("/v1/balance").status_code == 401)
    assert rotated.balance() == {
        "balance_micro": 0,
        "held_micro": 0,
        "today_spend_micro": 70,
        "daily_cap_micro": None,
    }
    for with_an_unset_variable in (("usage", "--org", ""), ("key", "list", "")):
        assert "no organisation ''" in gateway.command(*with_an_unset_variable).stderr
    run("key", "revoke", 1)
    eventually(lambda: rotated.get("/v1/balance").status_code == 401)
    assert [(key["id"], key["revoked"]) for key in json.loads(run("key", "list", "--json"))] == [(1, True)]
    assert json.loads(run("usage", "--by", "end-user", "--json"))[0]["end_user"] == "@ada"
    [row] = csv.DictReader(run("usage", "--by", "key", "--csv").splitlines())
    assert (row["key"], row["spend_micro"]) == ("'=1+1", "70")


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (("org", "list"), "there is no database"),
        (("org", "add", "a", "--credit", "1,50"), "not an amount"),
        (("org", "add", "a\nb"), "control character"),
        (("serve", "--port", "99999"), "--port"),
        (("serve", "--upstream", "localhost:11434", "--model", "m", "--port", 0), "http://"),
        (("serve", "--upstream", "http://localhost:1"), "--model"),
        (("serve", "--price", "-1", "1"), "--price"),
        (("serve", "--local", "missing.gguf", "--port", 0), "there is no file"),
        (("serve", "--config", "missing.toml"), "missing.toml"),
        (("bench", "--against", "nobody"), "tensorzero"),
    ],
    ids=range(10),
)
def test_a_bad_flag_is_named(tmp_path, arguments, named):
    refused = run_command(tmp_path, *arguments)
    assert (refused.returncode > 0, named in refused.stderr, "Traceback" in refused.stderr) == (
        True,
        True,
        False,
    ), refused.stderr


@pytest.mark.parametrize(
    ("step", "status", "words"),
    [
        (frames.reply("1"), 0, "answered in"),
        (Status(404, {"error": "no such model"}), 1, "no such model"),
        (frames.reply("1", counts=(10, 400)), 1, "ignored the output limit"),
    ],
    ids=range(3),
)
def test_check_tries_each_upstream(tmp_path, upstream, step, status, words):
    script = upstream.script(step)
    settings = settings_for(upstream.url, models={"m": {"route": [f"scripted/{script.prompt}"]}})
    (tmp_path / "elsewhere.toml").write_text(toml(settings))
    checked = run_command("/", "check", "--config", tmp_path / "elsewhere.toml")
    assert (checked.returncode, words in checked.stdout, (tmp_path / "weirgate.db").exists()) == (
        status,
        True,
        True,
    )
