apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: autogen
policies: [policy.yaml]
resources: [resources.yaml]
results:
  - policy: read-only-root
    rule: read-only
    kind: Pod
    resources: [debug]
    result: fail
  - policy: read-only-root
    rule: autogen-read-only
    kind: Deployment
    resources: [web]
    result: pass
  - policy: read-only-root
    rule: autogen-read-only
    kind: Deployment
    resources: [legacy]
    result: fail
  - policy: read-only-root
    rule: autogen-cronjob-read-only
    kind: CronJob
    resources: [nightly]
    result: fail
