import duckdb
from protocol import FILE, report

QUERY = """
with steps as (
    select {keys} p, sum(y)::double as pos, (count(*) - sum(y))::double as neg
    from scored group by all
), curve as (
    select *, sum(pos) over above as tps, sum(neg) over above as fps
    from steps window above as ({partition} order by p desc rows unbounded preceding)
)
select {keys}
    sum(pos * (p >= 0.5)::int) as tp, sum(neg * (p >= 0.5)::int) as fp,
    sum(pos * (p < 0.5)::int) as fn, sum(neg * (p < 0.5)::int) as tn,
    1 - sum(pos * (fps - neg / 2)) / sum(pos) / sum(neg) as roc_auc,
    sum(pos * tps / (tps + fps)) / sum(pos) as average_precision,
    -sum(pos * ln(p) + neg * ln(1 - p)) / sum(pos + neg) as log_loss,
    sum(pos * (1 - p) * (1 - p) + neg * p * p) / sum(pos + neg) as brier
from curve group by all
"""


def measure(keys):
    partition = f"partition by {', '.join(keys)}" if keys else ""
    found = duckdb.sql(QUERY.format(keys="".join(f"{key}, " for key in keys), partition=partition))
    return [dict(zip(found.columns, row, strict=True)) for row in found.fetchall()]


duckdb.execute("set enable_progress_bar = false")
duckdb.read_parquet(FILE).create_view("scored")
report(measure)
