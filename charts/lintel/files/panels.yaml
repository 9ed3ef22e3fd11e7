# The dashboard's panels, three to a row. JOB stands for the job that scrapes this release.
- title: Reviews
  unit: reqps
  query: sum by (request_webhook, request_allowed) (rate(kyverno_admission_requests_total{job="JOB"}[5m]))
- title: Review time, 99th percentile
  unit: s
  query: histogram_quantile(0.99, sum by (le, request_webhook) (rate(kyverno_admission_review_duration_seconds_bucket{job="JOB"}[5m])))
- title: Lookup time, 99th percentile
  unit: s
  query: histogram_quantile(0.99, sum by (le, lookup) (rate(lintel_lookup_duration_seconds_bucket{job="JOB"}[5m])))
- title: Failures and errors
  unit: ops
  query: topk(10, sum by (policy_name, rule_result) (rate(kyverno_policy_results_total{job="JOB", rule_result=~"fail|error"}[5m])))
- title: Time spent in each policy
  unit: percentunit
  query: topk(10, sum by (policy_name) (rate(kyverno_policy_execution_duration_seconds_sum{job="JOB"}[5m])))
- title: Rules
  unit: short
  query: count by (rule_type, status_ready) (max without (instance, pod) (kyverno_policy_rule_info_total{job="JOB"}))
- title: Queue depth
  unit: short
  query: sum by (controller_name) (lintel_queue_depth{job="JOB"})
- title: Calls to the API server
  unit: reqps
  query: sum by (operation) (rate(kyverno_client_queries_total{job="JOB"}[5m]))
- title: Certificates run out in
  unit: s
  query: min by (certificate) (lintel_certificate_expiry_timestamp_seconds{job="JOB"}) - time()
