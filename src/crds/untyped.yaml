# The fields of each kind that no Rust type declares, such as those of `status`, with their OpenAPI types. A list of one
# item is a list of such items. Every map here also keeps fields that it does not name.
ClusterPolicy:
  status:
    conditions: &conditions
      - {type: string, status: string, reason: string, message: string, lastTransitionTime: string, observedGeneration: integer}
    autogen: {rules: [{}]}
    rulecount: {validate: integer, mutate: integer, generate: integer, verifyimages: integer}
ClusterCleanupPolicy:
  status: {lastExecutionTime: string}
DeletingPolicy:
  status: {lastExecutionTime: string}
ValidatingPolicy: &withAutogen
  status:
    conditionStatus: &conditionStatus {ready: boolean, message: string, conditions: *conditions}
    autogen: {configs: {}}
    generated: boolean
ImageValidatingPolicy:
  status: {conditionStatus: *conditionStatus, autogen: {configs: {}}}
MutatingPolicy: *withAutogen
GeneratingPolicy:
  status: {conditionStatus: *conditionStatus}
ConfigurationPolicy:
  status:
    compliant: string
    compliancyDetails: [{}]
    history: [{}]
    lastEvaluated: string
    lastEvaluatedGeneration: integer
    relatedObjects: [{}]
FinalizerPolicy:
  status:
    conditions: *conditions
    observedGeneration: integer
    orphanedCount: integer
    removed: [{}]
    removedCount: integer
    wouldRemove: [{}]
UpdateRequest:
  spec:
    context: {}
    deleteDownstream: boolean
    policy: string
    requestType: string
    resource: {}
    rule: string
    ruleContext: [{}]
  status: {state: string}
PolicyReport:
  scope: {}
  summary: {pass: integer, fail: integer, warn: integer, error: integer, skip: integer}
  results:
    - source: string
      policy: string
      rule: string
      result: string
      message: string
      scored: boolean
      category: string
      severity: string
      timestamp: {}
      properties: {}
