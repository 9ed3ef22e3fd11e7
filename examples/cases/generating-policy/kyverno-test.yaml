apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: generating-policy
policies: [policy.yaml]
resources: [resources.yaml]
results:
  - policy: disruption-budgets
    isGeneratingPolicy: true
    kind: Deployment
    resources: [web]
    result: pass
    generatedResource: generated.yaml
  - policy: disruption-budgets
    isGeneratingPolicy: true
    kind: Deployment
    resources: [blog]
    result: skip
  - policy: disruption-budgets
    isGeneratingPolicy: true
    kind: Service
    resources: [storefront]
    result: skip
