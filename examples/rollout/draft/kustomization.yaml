resources:
  - pinned-images.yaml
