"""The calls to Apprise, on threads that log nothing and that nobody waits for long."""

from __future__ import annotations

import logging
import os
import re
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import partial
from typing import TYPE_CHECKING, TypeAlias, TypeVar
from urllib.parse import quote

from metricgate.alerts.message import Message
from metricgate.config.recipients import FROM_ENVIRONMENT
from metricgate.core.errors import ConfigError
from metricgate.core.job import Recipient

if TYPE_CHECKING:
    from apprise import Apprise

Services: TypeAlias = "Apprise"
T = TypeVar("T")

PATIENCE_SECONDS = 20.0
_KINDS = {"fail": "failure", "error": "failure", "warn": "warning", "recovered": "success"}
_WAY_OUT = "To run without it, add --no-notify (in Python, notify=False)."
_TALKATIVE = ("apprise", "urllib3", "requests", "oauthlib")  # they log addresses, or parts of them
_thread = threading.local()


def connect(recipient: Recipient) -> Services:
    """The services at an address. Nothing is sent."""
    try:
        from apprise import Apprise, AppriseAsset
    except ImportError:
        raise ConfigError(
            f"{recipient.place}: notify needs an extra: pip install 'metricgate[notify]'. "
            + _WAY_OUT
        ) from None
    # With either setting on, Apprise sends from threads that Python waits for as it exits.
    services = Apprise(asset=AppriseAsset(async_mode=False, service_timeout=0))
    added = _quietly(partial(services.add, _address(recipient)))
    if added.exception() or not added.result() or not services:
        raise ConfigError(
            f"{recipient.place}: Apprise cannot use this address. Write it as Apprise's manual "
            f"does, such as slack://TOKEN_A/TOKEN_B/TOKEN_C. {_WAY_OUT}"
        )
    return services


def send(letters: Mapping[Recipient, tuple[Services, Message]]) -> dict[Recipient, str]:
    """Send them side by side, and return why any did not arrive."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    sent = {each: _quietly(partial(_send, *letter)) for each, letter in letters.items()}
    causes = {}
    for each, outcome in sent.items():
        try:
            causes[each] = outcome.result(max(deadline - time.monotonic(), 0))
        except TimeoutError:
            causes[each] = f"there was no answer within {PATIENCE_SECONDS:g} s"
        except Exception as error:
            causes[each] = f"Apprise failed with {type(error).__name__}"
    return {each: cause for each, cause in causes.items() if cause}


def _send(services: Services, message: Message) -> str | None:
    # Apprise escapes text for the services that read HTML or Markdown, and its links with it.
    needs_markdown = all(each.resolve_format("text") == "markdown" for each in services)
    body, form = (message.markdown, "markdown") if needs_markdown else (message.body, "text")
    if services.notify(body, message.title, _KINDS[message.event], body_format=form):
        return None
    if status := re.search(r"\berror=([1-5]\d\d)\b", " ".join(_thread.unlogged)):
        return f"the service answered with the HTTP status {status[1]}"
    return "the service could not be reached in time, or refused it"


def _address(recipient: Recipient) -> str:
    def filled(found: re.Match[str]) -> str:
        if not (value := os.environ.get(found[1], "").strip()):
            raise ConfigError(
                f"{recipient.place}: the environment variable {found[1]} is not set, or is empty. "
                + _WAY_OUT
            )
        before, after = found.string[: found.start()], found.string[found.end() :]
        is_password = re.fullmatch(r"\w+://[^/@]*:", before) and after.startswith("@")
        return quote(value, safe="") if is_password else value

    return FROM_ENVIRONMENT.sub(filled, recipient.to)


def _quietly(task: Callable[[], T]) -> Future[T]:
    """An executor's threads would keep the process alive for as long as a server stalls."""
    for name, logger in list(logging.root.manager.loggerDict.items()):
        if name.startswith(_TALKATIVE) and isinstance(logger, logging.Logger):
            logger.addFilter(_is_of_another_thread)
    outcome: Future[T] = Future()

    def work() -> None:
        _thread.unlogged = []
        try:
            outcome.set_result(task())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return outcome


def _is_of_another_thread(record: logging.LogRecord) -> bool:
    if not hasattr(_thread, "unlogged"):
        return True
    _thread.unlogged.append(record.getMessage())
    return False
