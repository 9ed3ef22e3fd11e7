apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: tidy-pods
policies: [policies/pods.yaml]
resources: [good-pod.yaml, bad-pod.yaml]
results:
  - {policy: tidy-pods, rule: pinned-images, kind: Pod, resources: [good], result: pass}
  - {policy: tidy-pods, rule: pinned-images, kind: Pod, resources: [bad], result: fail}
  - {policy: tidy-pods, rule: memory-limits, kind: Pod, resources: [bad], result: fail}
