"""Alerts, delivered to an HTTP server and an SMTP server on loopback."""

import json
import logging
import re
import socket
import sys
import threading
from datetime import date, timedelta
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest
from aiosmtpd.controller import Controller

import metricgate as library
from metricgate.alerts import delivery
from metricgate.store import Store

TOKEN = "s3cr3tT0k3n"
CONFIG = """\
owner: platform
datasets: {scored: scored.csv}
evaluations:
  churn:
    task: binary
    truth: label
    score: p
    metrics: [recall]
    rules:
      - {name: finds, expect: recall >= 0.9, for_each: region, owner: risk,
         runbook: "https://wiki.example/recall"}
      - {name: quiet, expect: fpr <= 0.1, severity: warn}
guards: false
notify:
  - {to: "${env.ALERTS}", when: [fail, error, recovered]}
"""
SCORES = {"pass": (0.9, 0.1), "warn": (0.9, 0.8), "fail": (0.2, 0.1), "error": ("high", 0.1)}


@pytest.fixture
def hook(monkeypatch):
    """An HTTP server that keeps what is posted to it, at the address in ALERTS."""
    state = SimpleNamespace(posts=[], status=200, may_answer=threading.Event())
    state.may_answer.set()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            state.posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            if state.may_answer.is_set():
                self.send_response(state.status)
                self.end_headers()
            state.may_answer.wait()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        state.address = f"json://127.0.0.1:{server.server_port}/{TOKEN}"
        monkeypatch.setenv("ALERTS", state.address)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield state
        state.may_answer.set()
        server.shutdown()


@pytest.fixture
def night(project, metricgate, hook):
    """Runs the config on data that ends in a status. `told` is the events that were posted."""
    Path("churn.yaml").write_text(CONFIG)

    def run(status, day=1, options="", region="EU"):
        rows = {"label": [1, 0], "p": list(map(str, SCORES[status])), "region": region}
        pl.DataFrame(rows).write_csv("scored.csv")
        before = len(hook.posts)
        ended = metricgate(f"run churn.yaml --as-of 2025-03-{day:02} {options}")
        ended.told = [post["title"].split(":")[0] for post in hook.posts[before:]]
        return ended

    return run


def edit(old, new):
    Path("churn.yaml").write_text(Path("churn.yaml").read_text().replace(old, new))


def test_a_message_has_the_verdict_the_worst_checks_the_owner_and_the_runbook(night, hook):
    assert (night("fail").code, night("error", 2).code) == (1, 3)
    failed, refused = hook.posts
    assert (failed["title"], failed["type"]) == ("FAIL: churn", "failure")
    assert failed["message"].splitlines() == [
        "churn: 1 check failed, 1 passed.",
        "As of 2025-03-01, version 1.",
        "",
        "fail: finds",
        "- region=EU: recall is 0.000, below the limit of 0.900.",
        "Owner: risk",
        "Runbook: https://wiki.example/recall",
    ]
    assert refused["title"] == "ERROR: churn"
    assert '"high"' in refused["message"]
    assert refused["message"].endswith("Owner: platform")


@pytest.mark.parametrize(
    ("when", "nights"),
    [
        # A backfill is no news, good or bad. A retry of the latest night is.
        ("fail, recovered", "pass 4, fail 5 FAIL, pass 1, fail 2, pass 5 RECOVERED, pass 6"),
        ("fail, recovered", "fail 1 FAIL, error 2, warn 3 RECOVERED, pass 4"),
        ("error, recovered", "error 1 ERROR, fail 2, pass 3 RECOVERED"),
        ("fail, warn, recovered", "fail 1 FAIL, warn 2 WARN, pass 3 RECOVERED"),
    ],
)
def test_who_hears_of_which_night(night, when, nights):
    edit("fail, error, recovered", when)
    for status, day, *told in map(str.split, nights.split(", ")):
        assert night(status, int(day)).told == told, (status, day)


def test_a_rule_that_can_no_longer_decide_has_not_recovered(night):
    night("fail")
    edit("for_each: region", "for_each: region, min_rows: 100")
    assert night("fail", 2).told == []
    edit(", min_rows: 100", "")
    assert night("pass", 3).told == ["RECOVERED"]


def test_a_waiver_is_shown_everywhere_and_is_no_recovery(night, metricgate, hook):
    night("fail")
    waiver = "{rule: finds, until: 2025-03-05, by: audit, reason: MRM-1}"
    edit("notify:", f"waivers: [{waiver}]\nnotify:")
    assert night("fail", 2, "--prometheus m.prom").told == []
    assert re.search(r'rule="finds",status="waived"} 1', Path("m.prom").read_text())
    edit("[fail, error, recovered]", "warn")  # as the waiver is about to lapse
    night("fail", 3)
    assert re.search("waived: finds\n.*by audit until 2025-03-05", hook.posts[-1]["message"])
    edit("2025-03-05", "2025-12-31")
    night("fail", 4)
    listed = metricgate("status --store results")
    assert listed.code == 0
    assert re.search("finds .waived.: .*audit.*MRM-1.*with a waiver", listed.out, re.DOTALL)


def test_with_strict_a_warning_is_a_failure(night):
    assert [night(each, options="--strict").told for each in ("warn", "pass")] == [
        ["FAIL"],
        ["RECOVERED"],
    ]


def test_trying_a_config_out_sends_nothing_and_needs_no_address(
    night, metricgate, hook, monkeypatch
):
    monkeypatch.delenv("ALERTS")
    assert night("fail", options="--no-notify").code == 1
    for command in ("validate", "verify", "show"):
        assert metricgate(f"{command} churn.yaml").code == 0
    assert "ALERTS" not in metricgate("explain churn.yaml").err
    assert library.run("churn.yaml", store=False).status == "fail"
    assert library.run("churn.yaml", notify=False).status == "fail"
    monkeypatch.setenv("ALERTS", hook.address)
    assert metricgate("verify churn.yaml").code == 0
    assert hook.posts == []
    assert night("fail", options="--store elsewhere").told == ["FAIL"]


def test_a_run_by_hand_does_not_make_the_next_night_a_backfill(night, metricgate, hook):
    night("pass")
    assert metricgate("run churn.yaml").code == 0
    yesterday = f"--as-of {date.today() - timedelta(days=1)}"
    assert night("fail", options=yesterday).told == ["FAIL"]
    assert metricgate("status --store results").code == 1
    night("pass", options=yesterday)
    assert metricgate("status --store results").code == 0


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda patch: patch.delenv("ALERTS"), "the environment variable ALERTS is not set"),
        (lambda patch: patch.setenv("ALERTS", f"nosuch://127.0.0.1/{TOKEN}"), "cannot use this"),
        (lambda patch: patch.setitem(sys.modules, "apprise", None), "'metricgate[notify]'"),
        (lambda _: edit('"${env.ALERTS}"', '"${hook}"'), "takes only ${env.NAME}"),
        (lambda _: edit('to: "${env.ALERTS}"', f"to:json://127.0.0.1/{TOKEN}"), "with the quotes"),
        (lambda _: edit("recovered", "recoverd"), 'Did you mean "recovered"?'),
    ],
)
def test_what_would_lose_an_alert_is_an_error_before_the_run(night, monkeypatch, spoil, said):
    spoil(monkeypatch)
    ended = night("pass")
    assert (ended.code, Path("results").exists()) == (2, False)
    assert ended.err.startswith("error: churn.yaml:15: ")
    assert said in ended.err
    assert TOKEN not in ended.err


@pytest.mark.parametrize("holder", ["churn.yaml", "standard.yaml"])
def test_a_typed_address_is_never_stored_printed_or_logged(night, metricgate, hook, caplog, holder):
    caplog.set_level(logging.DEBUG)
    edit("${env.ALERTS}", hook.address)
    Path("churn.yaml").rename(holder)
    if holder != "churn.yaml":
        Path("churn.yaml").write_text(f"extends: {holder}")
    hook.status = 500
    ended = night("fail")
    assert (ended.code, ended.told) == (1, ["FAIL"])
    assert f"{holder}:15: the message about churn was not delivered" in ended.err
    assert "HTTP status 500" in ended.err
    stored = pl.read_delta("results/runs").write_json()
    resolved = metricgate("validate churn.yaml --resolved").out
    assert "***" in resolved
    assert TOKEN not in ended.out + ended.err + stored + resolved + caplog.text
    assert metricgate("verify churn.yaml").code == 0


def test_a_server_that_stalls_holds_up_neither_the_job_nor_its_exit(night, hook, monkeypatch):
    monkeypatch.setenv("ALERTS", f"{hook.address}?rto=600")
    monkeypatch.setattr(delivery, "PATIENCE_SECONDS", 0.3)
    hook.may_answer.clear()
    before = set(threading.enumerate())
    ended = night("fail")
    assert (ended.code, "no answer within 0.3 s" in ended.err) == (1, True)
    assert all(each.daemon for each in set(threading.enumerate()) - before)


def test_in_python_a_closed_port_is_a_warning_and_the_others_are_told(night, hook, caplog):
    night("fail", options="--no-notify")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        edit("notify:\n", f"notify:\n  - json://127.0.0.1:{closed.getsockname()[1]}\n")
        assert library.run("churn.yaml").status == "fail"
    assert ["could not be reached" in each for each in caplog.messages] == [True]
    assert len(hook.posts) == 1


def test_a_crash_is_told_without_its_text(night, hook, monkeypatch):
    monkeypatch.setattr(Store, "append", lambda *_: {}[TOKEN])
    ended = night("pass")
    assert (ended.code, ended.told) == (4, ["ERROR"])
    assert "crashed with KeyError." in hook.posts[0]["message"]


HOSTILE = "<!channel> <@U1> <at>a</at> @everyone #ops [a](b) https://x.test www.x.test a@x.test <b>"
ACTIVE = r"(<|&lt;)[!@a]|@\w|#ops|a\\?\]\\?\(|https://x|x\\?\.test|<b>"


def test_mail_is_delivered_as_text_and_a_refusal_is_reported(night, monkeypatch):
    class Mailbox:
        answer, mails = "250 OK", []

        async def handle_DATA(self, server, session, envelope):
            self.mails.append(message_from_bytes(envelope.content, policy=policy.default))
            return self.answer

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = Controller(box := Mailbox(), "127.0.0.1", port, server_hostname="localhost")
    server.start()
    try:
        address = f"mailto://127.0.0.1:{port}?from=gate@example.test&to=risk@example.test"
        monkeypatch.setenv("ALERTS", address)
        assert night("fail", region=HOSTILE).err == ""
        box.answer = "554 No"
        refused = night("pass", 2)
    finally:
        server.stop()
    assert (refused.code, "was not delivered" in refused.err) == (0, True)
    failed, recovered = box.mails
    assert (failed["Subject"], failed["To"]) == ("FAIL: churn", "risk@example.test")
    assert recovered["Subject"] == "RECOVERED: churn"
    assert failed.get_content_type() == "text/plain"
    assert HOSTILE in failed.get_content().replace("\N{ZERO WIDTH SPACE}", "")
    assert not re.search(ACTIVE, failed.get_content())


def test_values_stay_text_in_slack_teams_and_discord(night, monkeypatch):
    import requests

    payloads = []

    def send(session, request, **_):
        payloads.append(json.dumps(json.loads(request.body), ensure_ascii=False))
        response = requests.Response()
        response.status_code, response._content = 200, b"ok"
        return response

    def refuse(*_):
        raise AssertionError("Nothing may leave this process.")

    monkeypatch.setattr(requests.Session, "send", send)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    slack, discord = "slack://T0000/B0000/C0000", f"discord://{'0' * 24}/{'x' * 64}"
    addresses = [slack, f"{slack}?format=markdown", f"{slack}?blocks=yes"]
    addresses += ["workflows://127.0.0.1/flow/signature", discord, f"{discord}?format=markdown"]
    edit('  - {to: "${env.ALERTS}", when: [fail, error, recovered]}', f"  {addresses}")
    night("fail", region=HOSTILE)
    assert len(payloads) == len(addresses)
    for payload in payloads:
        assert "everyone" in payload
        assert not re.search(ACTIVE, payload.replace("\\\\", "\\")), payload
        assert "mention" not in payload
        assert "https://wiki.example/recall" in payload
    assert sum("[Runbook](https://wiki.example/recall)" in each for each in payloads) == 2
