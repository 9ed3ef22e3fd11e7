resources:
  - ../draft
patches:
  - target: {kind: ClusterPolicy, name: pinned-images}
    patch: |
      - {op: replace, path: /spec/rules/0/validate/failureAction, value: Enforce}
