import random

import pytest

from metricgate.core.errors import DataError
from metricgate.sources.formats import text

RUN = {"format": "trec_run"}
KEYS = {"truth": "query", "score": "score", "slices": ["item", "rank", "tag"]}


@pytest.mark.parametrize("seed", range(12))
def test_any_spaces_comments_and_further_cells_give_the_same_rows(folder, monkeypatch, seed):
    chance = random.Random(seed)
    monkeypatch.setattr(text, "HEAD_BYTES", 40)
    monkeypatch.setattr(text, "BLOCK_BYTES", chance.randint(1, 100))
    rows = [
        ("007", "Q0", chance.choice(["d#1", '"é', "NA"]), str(n), str(n / 4), "t")
        for n in range(30)
    ]
    gap, content, lines = chance.choice([" ", "\t", "  \t "]), "", []
    for row in rows:
        content += chance.choice([""] * 9 + ["\n", "# a b c d e\n", "  #\n"])
        lines.append(f"line {content.count(chr(10)) + 1}")
        content += chance.choice([""] * 9 + [" "]) + gap.join(row)
        content += chance.choice(["\n"] * 9 + [" \n", "\r\n", " more cells\n"])
    read = folder.read_text(content, "run.txt", RUN, **KEYS)
    names = ["query", "item", "rank", "score", "tag"]
    expected = [(query, item, rank, float(score), tag) for query, _, item, rank, score, tag in rows]
    assert list(zip(*map(read.get, names), strict=True)) == expected
    assert folder.places() == lines


def test_judgments(folder):
    keys = {"read": {"format": "trec_qrels"}, "truth": "item", "score": "grade"}
    assert folder.read_text("1 0 a 2\n1 0 b -1", **keys) == {"item": ["a", "b"], "grade": [2, -1]}
    with pytest.raises(DataError, match="line 1 has 6 cells, but trec_qrels has 4"):
        folder.read_text("1 Q0 a 1 0.5 t\n", **keys)


@pytest.mark.parametrize("line", ["1 Q0 b 0.5 t", "1 Q0 b  0.5 t", "1 Q0 b 2 0.5 "])
def test_a_short_line_is_refused(folder, line):
    with pytest.raises(DataError, match="line 2 has 5 cells, but trec_run has 6: query Q0 item"):
        folder.read_text(f"1 Q0 a 1 0.5 t\n{line}\n", "run.txt", RUN, **KEYS)
