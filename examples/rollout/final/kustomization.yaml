resources:
  - ../enforced
  - exceptions.yaml
