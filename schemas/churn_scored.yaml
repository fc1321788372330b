# The data contract of configs/late_labels.yaml, in Pandera's YAML vocabulary.
# A column must be there and filled in, unless it says `required: false` or `nullable: true`.
columns:
  customer_id:
    dtype: str
    unique: true                     # across all of the dataset's files
    str_matches: 'C\d{5}$'
  plan:
    dtype: str
    isin: [basic, plus, pro]
  tenure_months:
    dtype: int64
    in_range: {min_value: 0, max_value: 600}
