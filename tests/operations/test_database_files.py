import sqlite3
import stat
import threading
from contextlib import closing

import pytest

from weirgate.storage.audit import audit

from support import frames, wire
from support.gateway import run_command

ALTERATIONS = {
    "UPDATE calls SET price_micro = price_micro - 1 WHERE id = (SELECT MIN(id) FROM calls)": "balance_micro",
    "UPDATE calls SET output_tokens = 0 WHERE id = (SELECT MIN(id) FROM calls)": "differs from its calls",
    "DELETE FROM calls WHERE id = (SELECT MIN(id) FROM calls)": "differs from its calls",
    "UPDATE orgs SET balance_micro = balance_micro + 1 WHERE id = 2": "balance_micro",
    "UPDATE orgs SET open_streams = 1 WHERE id = 2": "open_streams",
    "UPDATE keys SET day_used_micro = 0 WHERE id = 2": "day_used_micro",
    "UPDATE credits SET amount_micro = 1 WHERE id = 2": "was altered",
    "UPDATE usage_days SET spend_micro = 1": "differs from its calls",
}


def test_verify_fails_on_any_one_altered_row(serve, database, tmp_path):
    gateway = serve(database=database)
    client = gateway.new_org()
    client.chat()
    client.chat(headers={"idempotency-key": "k"})
    assert gateway.command("verify").stdout == "The ledger adds up.\n"

    class Undo(Exception):
        pass

    def alter_and_audit(db):
        db.rows(alteration)
        raise Undo(" ".join(audit(db)))

    for alteration, complaint in ALTERATIONS.items():  # noqa: B007
        with pytest.raises(Undo, match=complaint):
            gateway.transact(alter_and_audit, "synced")
    gateway.sql(next(iter(ALTERATIONS)))
    failed = gateway.command("verify")
    assert (failed.returncode, client.org in failed.stdout) == (1, True)


def test_a_backup_made_while_serving_is_private_and_serves(serve, upstream, database, tmp_path):
    gateway, go_on = serve(database=database), threading.Event()
    client, copy = gateway.new_org(), tmp_path / "copy.db"
    client.chat()
    with wire.start(client, client.body(upstream.script(frames.text("a"), go_on, frames.ending()))) as call:
        call.read_until(b"text_delta")
        assert gateway.command("backup", copy).returncode == 0
        go_on.set()
        assert b"event: done" in call.read_until().body
    assert stat.S_IMODE(copy.stat().st_mode) == 0o600
    assert "already exists" in gateway.command("backup", copy).stderr
    restored = serve(database=str(copy))
    balance = restored.client(client.key).balance()
    assert (balance["balance_micro"] + balance["held_micro"], restored.faults()) == (999_930, [])


def test_database_files_are_readable_by_their_owner_only(serve):
    files = list(serve().folder.glob("weirgate.db*"))
    assert [stat.S_IMODE(path.stat().st_mode) for path in files] == [0o600] * 3


@pytest.mark.parametrize(
    ("script", "named"),
    [
        (
            "CREATE TABLE meta (schema_version); CREATE TABLE holds (id); INSERT INTO meta VALUES (999)",
            "a newer Weirgate",
        ),
        ("CREATE TABLE recipes (name)", "another program's"),
        (None, "not a database"),
    ],
)
def test_a_database_that_is_not_ours_to_open_is_refused_untouched(tmp_path, script, named):
    path = tmp_path / "weirgate.db"
    if script:
        with closing(sqlite3.connect(path)) as db:
            db.executescript(script)
    else:
        path.write_text("some notes\n" * 100)
    before = path.read_bytes()
    refused = run_command(tmp_path, "serve", "--port", 0)
    assert (refused.returncode, named in refused.stderr, "Traceback" in refused.stderr) == (1, True, False)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


def test_migrate_moves_everything_to_postgres(serve, postgres):
    old, target = serve(), postgres.new_database()
    client = old.new_org()
    client.chat(headers={"idempotency-key": "k"})
    client.run(session_id="s")
    before = [client.get(path).json() for path in ("/v1/balance", "/v1/usage", "/sessions/s")]
    assert "stop it" in old.command("migrate", "--to", target).stderr
    old.stop()
    assert "Copied and verified 2 organisations" in old.command("migrate", "--to", target).stdout
    assert "must be empty" in old.command("migrate", "--to", target).stderr
    new = serve(database=target)
    moved = new.client(client.key)
    assert [moved.get(path).json() for path in ("/v1/balance", "/v1/usage", "/sessions/s")] == before
    assert "idempotent-replayed" in moved.chat(headers={"idempotency-key": "k"}).headers
    assert new.new_org().chat().status_code == 200
    assert new.faults() == []


def test_a_database_that_cannot_be_reached_is_named_without_its_password(tmp_path, postgres):
    address = f"postgresql://weirgate:hunter2@127.0.0.1:{postgres.port}/missing"
    refused = run_command(tmp_path, "org", "list", env={"WEIRGATE_DATABASE": address})
    assert (refused.returncode, "missing" in refused.stderr, "hunter2" in refused.stderr) == (1, True, False)
