import pandas as pd
from evidently import BinaryClassification, DataDefinition, Dataset, Report
from evidently import metrics as ev
from protocol import FILE, report

METRICS = {
    "accuracy": ev.Accuracy(),
    "precision": ev.Precision(),
    "recall": ev.Recall(),
    "f1": ev.F1Score(),
    "roc_auc": ev.RocAuc(),
    "log_loss": ev.LogLoss(),
}

columns = DataDefinition(classification=[BinaryClassification(target="y", prediction_probas="p")])
data = Dataset.from_pandas(pd.read_parquet(FILE, columns=["y", "p"]), data_definition=columns)
results = Report(list(METRICS.values())).run(data).dict()["metrics"]
report(lambda _: [{name: each["value"] for name, each in zip(METRICS, results, strict=True)}])
