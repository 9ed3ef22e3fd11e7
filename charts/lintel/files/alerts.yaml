# JOB stands for the job that scrapes this release.
groups:
  - name: lintel
    rules:
      - alert: LintelDown
        expr: absent(up{job="JOB"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of lintel answers, so writes that policies with failurePolicy Fail cover are refused.
      - alert: LintelPaused
        expr: max by (mode) (lintel_paused{job="JOB"}) == 1
        labels: {severity: critical}
        annotations:
          summary: lintel is paused ({{ $labels.mode }}) and enforces nothing. Undo this with lintel recover --resume.
      - alert: LintelHasNoLeader
        expr: sum(lintel_leader{job="JOB"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No replica holds the Lease, so nothing is generated and new policies do not take effect.
      - alert: LintelCertificateExpiring
        expr: min by (certificate) (lintel_certificate_expiry_timestamp_seconds{job="JOB"}) - time() < 14 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.certificate }} certificate runs out in {{ $value | humanizeDuration }}.
      - alert: LintelPolicyBroken
        expr: max by (policy_namespace, policy_name) (kyverno_policy_rule_info_total{job="JOB", status_ready="false"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Policy {{ $labels.policy_name }} does not compile. Its Ready condition says why.
      - alert: LintelPolicyUnenforced
        expr: max by (kind, reason) (lintel_unenforced_policies{job="JOB"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A stored {{ $labels.kind }} is not in force ({{ $labels.reason }}). The leader's log names it.
      - alert: LintelRuleErrors
        expr: sum by (policy_name, rule_name) (rate(kyverno_policy_results_total{job="JOB", rule_result="error"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Rule {{ $labels.policy_name }}/{{ $labels.rule_name }} cannot be evaluated. The log says why.
      - alert: LintelSlow
        expr: >-
          histogram_quantile(0.99, sum by (le) (rate(kyverno_admission_review_duration_seconds_bucket{job="JOB"}[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One review in a hundred takes over a second. See lintel_lookup_duration_seconds.
      - alert: LintelControllerFailing
        expr: sum by (controller_name) (rate(kyverno_controller_requeue_total{job="JOB"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.controller_name }} controller keeps failing. The log says why.
      - alert: LintelWorkStuck
        expr: max(lintel_oldest_update_request_age_seconds{job="JOB"}) > 900
        labels: {severity: warning}
        annotations:
          summary: An UpdateRequest has waited for {{ $value | humanizeDuration }}. Its status says why.
