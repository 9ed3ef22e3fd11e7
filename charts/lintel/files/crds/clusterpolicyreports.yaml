# Made by src/cluster/crds. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
  name: clusterpolicyreports.wgpolicyk8s.io
spec:
  group: wgpolicyk8s.io
  names:
    categories: []
    kind: ClusterPolicyReport
    plural: clusterpolicyreports
    shortNames:
    - cpolr
    singular: clusterpolicyreport
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .scope.kind
      name: Kind
      priority: 0
      type: string
    - jsonPath: .scope.name
      name: Name
      priority: 0
      type: string
    - jsonPath: .summary.pass
      name: Pass
      priority: 0
      type: integer
    - jsonPath: .summary.fail
      name: Fail
      priority: 0
      type: integer
    - jsonPath: .summary.warn
      name: Warn
      priority: 0
      type: integer
    - jsonPath: .summary.error
      name: Error
      priority: 0
      type: integer
    - jsonPath: .summary.skip
      name: Skip
      priority: 0
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      priority: 0
      type: date
    name: v1alpha2
    schema:
      openAPIV3Schema:
        type: object
        x-kubernetes-preserve-unknown-fields: true
    served: true
    storage: true
    subresources: {}
