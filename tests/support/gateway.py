"""A real `weirgate serve` process, and a client for one organisation of it."""

import asyncio
import itertools
import json
import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cached_property

import httpx

from weirgate.storage.accounts import Accounts
from weirgate.storage.audit import audit
from weirgate.storage.database import Database, connect

CHAT = "/v1/capabilities/llm.chat"
STREAM = {"accept": "text/event-stream"}
PRICES = {"input_usd_per_mtok": 2, "output_usd_per_mtok": 10}
"""So 10 tokens in and 5 out, the scripts' usual counts, cost 70 micro-dollars."""
_numbers = itertools.count()


def toml(value, top=True):
    if not isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    lines = [f"{json.dumps(name)} = {toml(each, False)}" for name, each in value.items()]
    return "\n".join(lines) + "\n" if top else "{" + ", ".join(lines) + "}"


def merged(base, changes):
    both = {**base, **changes}
    return {
        n: merged(base[n], v) if isinstance(base.get(n), dict) and n in changes else v
        for n, v in both.items()
    }


def settings_for(upstream_url, **changes):
    usual = {
        "upstreams": {"scripted": {"url": upstream_url}},
        "models": {"m": {"route": ["scripted/real-name"], "max_tokens": 100, **PRICES}},
    }
    return merged(usual, changes)


def eventually(condition, seconds=15):
    give_up_at = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < give_up_at, "the condition never held"
        time.sleep(0.02)
    return result


def off_loop(function):
    """The blocking connections may not run on a thread that has an event loop."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function).result()


def clean_environment(**more):
    return {name: value for name, value in os.environ.items() if not name.startswith("WEIRGATE_")} | more


def run_command(folder, *arguments, env=None, **options):
    command = [sys.executable, "-m", "weirgate", *map(str, arguments)]
    env = clean_environment(**env or {})
    return subprocess.run(
        command, cwd=folder, env=env, capture_output=True, text=True, timeout=120, **options
    )


def parse_events(body):
    """Each `llm.chat` event as its name and data."""
    return [
        (name, json.loads(data)) for name, data in re.findall(r"^event: (.*)\ndata: (.*)\n\n", body, re.M)
    ]


def parse_frames(body):
    return [json.loads(data) for data in re.findall(r"^data: (\{.*)\n\n", body, re.M)]


class Gateway:
    def __init__(self, folder, settings=None, *flags, env=None, command=None, **popen):
        """With no `settings` there is no file, as on a first run."""
        self.folder = folder
        folder.mkdir(exist_ok=True)
        self.database = (settings or {}).get("database") or str(folder / "weirgate.db")
        if settings is not None:
            self.write_settings(settings)
        command = command or [sys.executable, "-m", "weirgate"]
        self._command = [*command, "serve", "--port", "0", *map(str, flags)]
        self._popen = {"cwd": folder, "env": clean_environment(**env or {}), **popen}
        self._clients = []
        self.start()

    def write_settings(self, settings):
        (self.folder / "weirgate.toml").write_text(toml(settings))

    def start(self):
        number = next(_numbers)
        self._out, self._log = self.folder / f"out-{number}", self.folder / f"log-{number}"
        with self._out.open("w") as out, self._log.open("w") as log:
            self.process = subprocess.Popen(self._command, stdout=out, stderr=log, **self._popen)

        def address():
            assert self.process.poll() is None, self.log
            return re.search(r"Serving on (\S+)\n", self.output)

        self.url = eventually(address, 120)[1]
        self.port = int(self.url.rpartition(":")[2])
        for client in self._clients:
            client.base_url = self.url

    @property
    def output(self):
        return self._out.read_text()

    @property
    def log(self):
        return self._log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """Signals twice, so that open calls end at once."""
        for number in (signal.SIGCONT, signal.SIGTERM, signal.SIGINT):
            self.process.send_signal(number)
        try:
            return self.process.wait(30)
        finally:
            self.kill()

    def close(self):
        for client in self._clients:
            client.close()
        self.stop()

    def command(self, *arguments, **options):
        return run_command(self.folder, *arguments, **options)

    def transact(self, work, mode="snapshot"):
        def run():
            with closing(connect(self.database)) as db:
                return db.transact(work, mode)

        return off_loop(run)

    def sql(self, query, *values):
        mode = "snapshot" if query.lstrip().startswith("SELECT") else "synced"
        return self.transact(lambda db: [tuple(row) for row in db.rows(query, *values)], mode)

    def faults(self):
        return self.transact(audit)

    def client(self, key=None, org=None):
        self._clients.append(Client(self, key, org))
        return self._clients[-1]

    @cached_property
    def admin(self):
        async def make():
            database = await Database.open(self.database)
            accounts = Accounts(database, 256)
            org = await accounts.add_org(f"operator-{os.urandom(4).hex()}", credit_micro=10**9)
            key = await accounts.add_key(org.name, role="admin")
            await database.close()
            return key.secret, org.name

        return self.client(*off_loop(lambda: asyncio.run(make())))

    def new_org(self, credit_micro=1_000_000, **limits):
        name = f"org-{os.urandom(4).hex()}"
        made = self.admin.post("/v1/admin/orgs", json={"name": name, "credit_micro": credit_micro, **limits})
        assert made.status_code == 201, made.text
        return self.new_key(name)

    def new_key(self, org, **fields):
        made = self.admin.post("/v1/admin/keys", json={"org": org, **fields}).json()
        client = self.client(made["secret"], org)
        client.key_id = made["id"]
        return client

    def metric(self, name):
        lines = self.admin.get("/metrics").text.splitlines()
        return sum(
            float(line.rpartition(" ")[2]) for line in lines if re.match(rf"{re.escape(name)}[ {{]", line)
        )


class Client(httpx.Client):
    def __init__(self, gateway, key, org):
        self.auth_headers = {"authorization": f"Bearer {key}"} if key else {}
        # `verify` off spares loading the certificate store for each client of a plain-HTTP server.
        super().__init__(
            base_url=gateway.url, headers=self.auth_headers, timeout=60, trust_env=False, verify=False
        )
        self.gateway, self.key, self.org = gateway, key, org

    @staticmethod
    def body(prompt="Hi", **fields):
        """`prompt` is a text or a script."""
        return {"messages": [{"role": "user", "content": getattr(prompt, "prompt", prompt)}], **fields}

    def chat(self, prompt="Hi", headers=None, **fields):
        return self.post(CHAT, json=self.body(prompt, **fields), headers=headers)

    def streamed(self, prompt="Hi", headers=None, **fields):
        return self.chat(prompt, STREAM | (headers or {}), **fields)

    def events(self, prompt="Hi", headers=None, **fields):
        answer = self.streamed(prompt, headers, **fields)
        assert answer.headers["content-type"].startswith("text/event-stream"), answer.text
        return parse_events(answer.text)

    def estimate(self, prompt="Hi", **fields):
        return self.post(f"{CHAT}/estimate", json=self.body(prompt, **fields)).json()["price_max_micro"]

    def run(self, prompt="Hi", path="/run", headers=None, **fields):
        answer = self.post(
            path, json={"message": getattr(prompt, "prompt", prompt), **fields}, headers=headers
        )
        assert answer.status_code == 200, answer.text
        return parse_frames(answer.text)

    def balance(self):
        return self.get("/v1/balance").json()

    def calls(self, count=None):
        """The organisation's ledger rows, oldest first. With `count`, it waits for that many."""

        def read():
            query = {"org": self.org, "limit": 1000}
            return self.gateway.admin.get("/v1/admin/calls", params=query).json()["results"][::-1]

        if count:
            eventually(lambda: len(read()) >= count)
        return read()
