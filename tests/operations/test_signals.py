import json
import os
import re
import resource
import signal
import threading
import time

import pytest

from support import frames, wire
from support.crowd import crowd
from support.gateway import Gateway, eventually, parse_events, settings_for
from support.upstream import HANG, ScriptedUpstream


def open_stream(client, script):
    return wire.start(client, client.body(script)).read_until(b"text_delta")


def last_event(call):
    with call:
        return parse_events(call.read_until().text)[-1]


@pytest.mark.parametrize("workers", [1, 2])
def test_shutdown_lets_calls_finish_then_ends_the_rest_with_the_right_charge(
    serve, upstream, engine, workers
):
    gateway = serve(server={"engine": engine, "workers": workers, "shutdown_seconds": 1.5})
    client, go_on = gateway.new_org(), threading.Event()
    finishing = open_stream(client, upstream.script(frames.text("a"), go_on, frames.ending()))
    hanging = open_stream(client, upstream.script(frames.text("a") + frames.usage(10, 1), HANG))
    gateway.process.send_signal(signal.SIGTERM)
    if workers == 1:
        eventually(lambda: client.get("/health/ready").status_code == 503)
        assert client.chat().json()["error"]["reason"] == "shutdown"
    go_on.set()
    assert last_event(finishing)[0] == "done"
    name, data = last_event(hanging)
    assert (name, data["error"]["reason"], data["price_micro"]) == ("error", "shutdown", 30)
    assert gateway.process.wait(20) == 0
    assert gateway.sql("SELECT price_micro FROM calls ORDER BY id") == [(70,), (30,)]
    assert gateway.sql("SELECT id FROM holds UNION SELECT id FROM processes") == []
    assert "Traceback" not in gateway.log


def test_shutdown_waits_for_a_slow_client_to_get_the_reply_that_it_paid_for(serve, upstream, engine):
    gateway = serve(server={"engine": engine})
    client, script = gateway.new_org(), upstream.script(*[frames.text("x" * 100_000)] * 120, frames.ending())
    with wire.start(client, client.body(script), headers={}, receive_buffer_bytes=65536) as call:
        client.calls(1)
        gateway.process.send_signal(signal.SIGTERM)
        time.sleep(2)
        assert len(json.loads(call.read_until().body)["text"]) == 12_000_000
    assert gateway.process.wait(20) == 0


@pytest.mark.parametrize("workers", [1, 2])
def test_a_second_signal_ends_calls_at_once(serve, upstream, workers):
    gateway = serve(server={"workers": workers, "shutdown_seconds": 1000})
    hanging = open_stream(gateway.new_org(), upstream.script(frames.text("a"), HANG))
    gateway.process.send_signal(signal.SIGINT)
    assert hanging.is_silent_for(0.3)
    gateway.process.send_signal(signal.SIGINT)
    assert last_event(hanging)[0] == "error"
    assert gateway.process.wait(20) == 0


def test_a_reload_changes_later_calls_only_and_a_bad_file_changes_nothing(serve, upstream):
    gateway, other = serve(), ScriptedUpstream(frames.reply("new"))
    client, go_on = gateway.new_org(), threading.Event()
    call = open_stream(client, upstream.script(frames.text("a"), go_on, frames.ending()))
    gateway.write_settings(settings_for(other.url, models={"m": {"output_usd_per_mtok": 100}}))
    gateway.process.send_signal(signal.SIGHUP)
    eventually(lambda: "reloaded" in gateway.log)
    gateway.write_settings(settings_for(upstream.url, models={"m": {"route": ["nowhere/x"]}}))
    gateway.process.send_signal(signal.SIGHUP)
    eventually(lambda: "[upstreams.nowhere]" in gateway.log)
    answer = client.chat()
    assert (answer.json()["text"], answer.headers["x-pramaan-price-micro"]) == ("new", "520")
    go_on.set()
    assert last_event(call)[1]["price_micro"] == 70
    other.close()


def test_workers_add_up_their_metrics_and_a_dead_one_is_replaced_with_the_reloaded_settings(serve, upstream):
    gateway = serve(server={"workers": 2})
    client = gateway.new_org()

    def owners():
        return {owner for (owner,) in gateway.sql("SELECT owner FROM calls")}

    def call_until(condition):
        eventually(lambda: crowd([client] * 20, client.body()) and condition())

    call_until(lambda: len(owners()) == 2)
    gateway.write_settings(
        settings_for(upstream.url, server={"workers": 2}, models={"m": {"output_usd_per_mtok": 100}})
    )
    gateway.process.send_signal(signal.SIGHUP)
    eventually(lambda: gateway.log.count("reloaded") == 2)
    os.kill(int(re.search(r"Process (\d+) reloaded", gateway.log)[1]), signal.SIGKILL)
    eventually(lambda: "being replaced" in gateway.log)
    gateway.admin.headers["connection"] = "close"
    call_until(lambda: len(owners()) == 3)
    assert {answer.price_micro for answer in crowd([client] * 40, client.body())} == {520}
    [(calls, spend_micro)] = gateway.sql("SELECT COUNT(*), SUM(price_micro) FROM calls")
    del gateway.admin
    assert (gateway.metric("weirgate_calls_total"), gateway.metric("weirgate_spend_micro_total")) == (
        calls,
        spend_micro,
    )


def test_a_worker_that_was_being_replaced_during_a_reload_catches_up(serve, upstream):
    gateway = serve(server={"workers": 2})
    gateway.process.send_signal(signal.SIGHUP)
    eventually(lambda: gateway.log.count("reloaded") == 2)
    os.kill(int(re.search(r"Process (\d+) reloaded", gateway.log)[1]), signal.SIGKILL)
    eventually(lambda: "being replaced" in gateway.log)
    gateway.write_settings(settings_for(upstream.url, models={"m": {"output_usd_per_mtok": 100}}))
    gateway.process.send_signal(signal.SIGHUP)
    eventually(lambda: gateway.log.count("reloaded") == 4)
    client = gateway.new_org()
    assert {answer.price_micro for answer in crowd([client] * 40, client.body())} == {520}


def test_workers_stop_when_their_supervisor_is_killed(serve):
    gateway = serve(server={"workers": 2})
    eventually(lambda: len(gateway.sql("SELECT id FROM processes")) == 2)
    gateway.kill()
    eventually(lambda: gateway.sql("SELECT id FROM processes") == [])


def test_each_call_is_one_log_line_and_metrics_need_their_key(serve):
    gateway = serve()
    client = gateway.new_org()
    request_id = client.chat(headers={"Pramaan-End-User": '"}\\n{'}).headers["x-request-id"]
    [line] = [json.loads(line) for line in eventually(lambda: gateway.log).splitlines()]
    assert (line["id"], line["price_micro"], line["end_user"]) == (request_id, 70, '"}\\n{')
    assert [each.get("/metrics").status_code for each in (gateway.client(), client)] == [401, 403]
    metrics = gateway.new_key(client.org, role="metrics").get("/metrics").text
    assert 'weirgate_calls_total{interface="llm.chat",model="m",outcome="finished"} 1.0' in metrics


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux tells another process's limits")
def test_the_open_file_limit_is_raised(tmp_path):
    ceiling = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    gateway = Gateway(tmp_path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, ceiling)))
    assert resource.prlimit(gateway.process.pid, resource.RLIMIT_NOFILE) == (ceiling, ceiling)
    gateway.close()
