"""The entries of `notify`. An address is a secret: it is not filled in, quoted or recorded here."""

import re
from typing import Any

from metricgate.config.entry import Entry
from metricgate.config.sections import NotifySection
from metricgate.core.job import Recipient

MOST_RECIPIENTS = 20
FROM_ENVIRONMENT = re.compile(r"\$\{\s*env\.([^{}\s]+)\s*\}")
_HIDDEN = "***"


def read_recipients(root: Entry) -> tuple[Recipient, ...]:
    if root.value.get("notify") is None:
        return ()
    entries = root["notify"].one_or_more()
    if len(entries) > MOST_RECIPIENTS:
        root["notify"].report(f"notify takes at most {MOST_RECIPIENTS} entries.")
    return tuple(filter(None, map(_recipient, entries[:MOST_RECIPIENTS])))


def _recipient(entry: Entry) -> Recipient | None:
    if isinstance(entry.value, dict):
        # A slip, such as `to:` without its space, puts the address where an error would quote it.
        words = [*entry.value, entry.value.get("when", "")]
        if re.search(r"[/@=]", str(words)):
            entry.report('write an entry as {to: "ADDRESS", when: [fail, error]}, with the quotes.')
            return None
    if not (section := entry.read(NotifySection, "to")):
        return None
    if "${" in FROM_ENVIRONMENT.sub("", section.to):
        entry["to"].report("an address takes only ${env.NAME}, as params are stored with the run.")
    place = entry.document.source(entry.path).place
    return Recipient(section.to, frozenset(section.when), place)


def without_addresses(config: Any) -> Any:
    """The config with only those addresses that are a variable's name and nothing else."""

    def hidden(entry: Any) -> Any:
        if isinstance(entry, list):
            return list(map(hidden, entry))
        if isinstance(entry, dict):
            return {key: each if key == "when" else hidden(each) for key, each in entry.items()}
        return entry if entry is None or FROM_ENVIRONMENT.fullmatch(entry) else _HIDDEN

    return {**config, "notify": hidden(config["notify"])} if "notify" in config else config
