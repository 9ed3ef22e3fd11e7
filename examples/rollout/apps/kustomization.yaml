namespace: shop
resources:
  - web.yaml
  - report.yaml
images:
  - name: shop/web
    newTag: "2.1"
