import json
import re

import pytest

from weirgate.bench.client import Response
from weirgate.bench.dialects import INTERFACES, PLAIN
from weirgate.bench.errors import BenchError
from weirgate.bench.script import Script, all_words
from weirgate.bench.target import Target

from support.gateway import run_command
from support.needs import program


def bench(folder, *flags):
    done = run_command(folder, "bench", "--seconds", "0.1", *flags)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_five_loads_beside_a_peer(tmp_path):
    program("nginx")
    results = json.loads(
        bench(tmp_path, "--engine", "uvicorn", "--against", "nginx", "--json", "--chart", "chart.svg")
    )
    figures = results["figures"]["weirgate uvicorn"]
    assert (len(figures), all(value > 0 for value in figures.values())) == (9, True)
    assert results["ratios"]["nginx"]["cpu_per_call_us"] == 1
    assert [path.name for path in tmp_path.iterdir()] == ["chart.svg"]


def test_every_interface_in_a_readable_table(tmp_path):
    table = bench(tmp_path, "--interface", ",".join(INTERFACES), "--loads", "calls")
    assert len(re.search(r"calls per second(.*)", table)[1].split()) == len(INTERFACES)


def test_a_server_that_is_already_running(serve, tmp_path):
    client = serve().new_org(credit_micro=10**9)
    assert "first byte p99" in bench(tmp_path, "--url", client.gateway.url, "--key", client.key)
    assert client.balance()["today_spend_micro"] > 0


@pytest.mark.parametrize(
    ("dropped", "price", "complaint"), [(1, b"54", "wrong text"), (0, b"53", "worth 54")]
)
def test_a_fast_wrong_answer_fails(dropped, price, complaint):
    body = json.dumps({"text": "".join(all_words(Script(3), 3)[dropped:])}).encode()
    response = Response(status=200, headers={b"x-pramaan-price-micro": price}, body=bytearray(body))
    with pytest.raises(BenchError, match=complaint):
        Target("it", "", PLAIN, [], knows_prices=True).check(Script(3), response)
