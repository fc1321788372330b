"""What a column's name says about the part that it plays. Values are better evidence."""

import re
from dataclasses import dataclass
from functools import cached_property

# Each is matched against whole words of a name, in lower case.
TRUTH = "truth|groundtruth|y?true|actuals?"
MAY_BE_TRUTH = "y|obs|observed|targets?|gold|gt|expected|references?|real|labels?|class|outcome"
PREDICTION = "y?preds?|predict|predicted|predictions?|fitted|y?hat|forecasts?"
MAY_BE_PREDICTION = "labels?|class|decision|estimated?|outputs?|answer|guess|fit|model|scored"
PROBABILITY = "p|y?probs?|probas?|probability|probabilities|softmax|posterior"
LOGIT = "logits?|logodds"
SCORE = "scores?|risk|confidences?|conf|margin|decision|propensity|outputs?"
CLUSTER = "clusters?|kmeans|dbscan|hdbscan"
AMOUNT = "counts?|units|sales|demand|quantity|qty|amount|price|age|days|minutes|visits|forecasts?"
WEIGHT = "weights?|exposure"
ID = "ids?|uuid|idx|index|key|row|unnamed|inst"
# Of another time, or about a model's output without being it.
PAST = "previous|prev|prior|last|lag|past|historical"
BOUND = "lower|upper|lo|hi|low|high|lwr|upr|min|max|lb|ub|ci|q|quantile|percentile|interval"
REMARK = (
    "std|sd|se|var|variance|errors?|err|residuals?|resid|diff|correct|threshold|cutoff|entropy|"
    "time|date|ms|latency|version|count|source|decile|band|bucket|bin|horizon|shap"
)
# These add nothing to a name: `y_pred_label` says no more than `pred`.
_FILLER = "y|is|labels?|class|classes|values?|test|val|ground|model|id|idx|index|name|function"
_ROLES = "|".join((TRUTH, MAY_BE_TRUTH, PREDICTION, PROBABILITY, LOGIT, SCORE, _FILLER))
_SURE_TRUTH = "y|obs|observed|targets?|gold|gt"

# Runs of digits, words in capitals, and other words with or without a capital.
WORD = re.compile(r"\d+|[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+")


@dataclass(frozen=True)
class Name:
    text: str

    @cached_property
    def words(self) -> tuple[str, ...]:
        whole = re.sub(r"(?i)log[\W_]?odds", "logodds", self.text)
        return tuple(word.casefold() for word in WORD.findall(whole))

    def has(self, *roles: str) -> bool:
        return any(re.fullmatch(role, word) for role in roles for word in self.words)

    def without(self, *roles: str) -> tuple[str, ...]:
        return tuple(word for word in self.words if not re.fullmatch("|".join(roles), word))

    @cached_property
    def subject(self) -> tuple[str, ...]:
        """What it says beside a role: `tuned` of `tuned_pred`, `credit` of `credit_score`."""
        return self.without(_ROLES)

    @cached_property
    def is_truth(self) -> bool:
        """Unmistakably so."""
        is_said = self.has(TRUTH) or (self.has(_SURE_TRUTH) and not self.subject)
        is_numbering = self.has(ID) and not self.has(TRUTH, "labels?|class|targets?")
        return (
            is_said
            and not is_numbering
            and not self.has(PREDICTION, PROBABILITY, LOGIT, SCORE, PAST, REMARK)
        )

    @cached_property
    def is_output(self) -> bool:
        """Unmistakably a model's own."""
        if self.words in (("p", "value"), ("p", "val")) or self.has(PAST):
            return False
        is_score = self.has(SCORE) and self.has("y|model|function") and not self.subject
        return is_score or self.has(PREDICTION, PROBABILITY, LOGIT)

    @cached_property
    def is_id(self) -> bool:
        return not self.words or (
            self.has(ID) and not self.has(TRUTH, MAY_BE_TRUTH, PREDICTION, CLUSTER)
        )
