# What `kubectl explain` says. A key is the end of a field's path, and the longest key that fits counts. A path starts
# with the kind. A namespaced kind has the fields of its cluster-wide form, and every report those of PolicyReport.

# Kinds
ClusterPolicy: Rules that validate, mutate and generate objects in the whole cluster.
Policy: Rules that validate, mutate and generate objects in the policy's own namespace.
ClusterCleanupPolicy: Deletes matching objects in the whole cluster, on a schedule.
CleanupPolicy: Deletes matching objects in the policy's own namespace, on a schedule.
ValidatingPolicy: Checks objects in the whole cluster with CEL.
NamespacedValidatingPolicy: Checks objects in the policy's own namespace with CEL.
ImageValidatingPolicy: Verifies the signatures and attestations of images in the whole cluster with CEL.
NamespacedImageValidatingPolicy: Verifies the signatures and attestations of images in the policy's own namespace with CEL.
MutatingPolicy: Changes objects in the whole cluster with CEL.
NamespacedMutatingPolicy: Changes objects in the policy's own namespace with CEL.
GeneratingPolicy: Creates objects in the whole cluster with CEL, when a trigger is admitted.
NamespacedGeneratingPolicy: Creates objects in the policy's own namespace with CEL, when a trigger is admitted.
DeletingPolicy: Deletes objects in the whole cluster that CEL selects, on a schedule.
NamespacedDeletingPolicy: Deletes objects in the policy's own namespace that CEL selects, on a schedule.
PolicyException: Exempts some objects from a policy. It counts only in a namespace that the operator has named.
GlobalContextEntry: Data that lintel keeps at hand for cluster-wide policies, from a watch or a repeated call.
ConfigurationPolicy: Says which objects must and must not exist, and reports or repairs what differs.
FinalizerPolicy: Removes a finalizer once the owner that it names is gone.
UpdateRequest: Pending work of a generate or mutate-existing rule. lintel creates it, and deletes it when it is done.
PolicyReport: The results of policies for one namespaced object.
Report: The results of policies for one namespaced object.
ClusterPolicyReport: The results of policies for one cluster-scoped object.
ClusterReport: The results of policies for one cluster-scoped object.

# Common to many kinds
spec: What the policy applies to, and what it does.
status: The state that lintel last observed. Only lintel writes it.
failurePolicy: Fail (the default) denies a request on an error or if lintel does not answer. Ignore admits it.
webhookConfiguration: How the API server calls lintel for this policy.
timeoutSeconds: How long the API server waits for lintel, from 1 to 30. The default is 10.
schedule: When to delete, as five cron fields in UTC, such as "0 3 * * *".
deletionPropagationPolicy: What happens to dependents. Foreground, Background or Orphan; by default, as the kind has it.
lastExecutionTime: When the last run without errors started.
namespaceSelector: Selects by the labels of the object's namespace.
objectSelector: Selects by the object's own labels.
selector: Selects by the object's own labels.
matchLabels: Labels that must all be present, with these values.
matchExpressions: Requirements on labels, which must all hold.
matchExpressions.key: The key of the label.
matchExpressions.operator: In, NotIn, Exists or DoesNotExist.
matchExpressions.values: The values for In and NotIn.
status.conditions: Whether the policy is in force, in the condition Ready.
conditions.type: What the condition is about.
conditions.status: True or False.
conditions.reason: The cause, in one word.
conditions.message: The cause, for people.
conditions.lastTransitionTime: When the condition's status last changed.
observedGeneration: The metadata.generation of the policy that this describes.

# ClusterPolicy and Policy
spec.admission: Whether the rules apply to admission requests. The default is true.
spec.background: Whether existing objects are scanned for reports. The default is true, and rules can then not read the requester.
applyRules: All (the default), or One to stop after the first rule that passes or fails.
emitWarning: Whether Audit failures and mutations are returned to the requester as warnings.
ClusterPolicy.spec.failurePolicy: Deprecated. Use webhookConfiguration.failurePolicy.
spec.generateExisting: Deprecated. The default of each rule's generate.generateExisting.
generateExistingOnPolicyUpdate: Removed, and refused. Use generate.generateExisting.
spec.mutateExistingOnPolicyUpdate: Deprecated. The default of each rule's mutate.mutateExistingOnPolicyUpdate.
schemaValidation: Accepted and ignored.
spec.useServerSideApply: Whether generated objects are written by server-side apply, which keeps the fields of other writers.
validationFailureAction: Deprecated. The default of each rule's validate.failureAction.
validationFailureActionOverrides: Deprecated. Overrides that come after each rule's validate.failureActionOverrides.
webhookTimeoutSeconds: Deprecated. Use webhookConfiguration.timeoutSeconds.
webhookConfiguration.matchConditions: CEL conditions that the API server checks before it calls lintel. All must be true.
spec.rules: The rules, in order. Each has exactly one of validate, mutate, generate and verifyImages.
rules.name: The name of the rule, unique in its policy, of at most 63 characters.
rules.preconditions: Conditions of {key, operator, value} under any and all. Unless they hold, the rule is skipped.
celPreconditions: CEL conditions for a rule with validate.cel. Unless all are true, the rule is skipped.
rules.skipBackgroundRequests: Whether lintel's own writes are kept from triggering this rule. The default is true.
reportProperties: Further properties for the rule's results in reports. The values may have variables.
imageExtractors: By kind, where a custom resource has its images, for the variable images.
imageExtractors.path: The path to the image or to the map that holds it, with slashes. A * is every item.
imageExtractors.name: The key under images. The default is custom.
imageExtractors.key: The field whose value names each image under that key.
imageExtractors.value: The field that holds the image, if path ends at a map.
imageExtractors.jmesPath: An expression that turns the field's text into an image reference.
status.autogen: What lintel derived for the controllers of Pods.
autogen.rules: The copies of Pod rules for Deployments, Jobs and the like.
rulecount: How many rules of each type the policy has, without autogen copies.
rulecount.validate: The number of validate rules.
rulecount.mutate: The number of mutate rules.
rulecount.generate: The number of generate rules.
rulecount.verifyimages: The number of verifyImages rules.

# match and exclude
match: Which objects and requesters this is for. Set one of any and all.
exclude: Which objects and requesters are left out, although they match.
any: Filters of which at least one must match.
all: Filters that must all match.
resources: A filter on the object. All fields that are set must match.
resources.kinds: Each is Kind, version/Kind or group/version/Kind, with an optional /subresource. Wildcards work.
resources.operations: Any of CREATE, UPDATE, DELETE and CONNECT. By default, all that suit the rule's type.
resources.name: Deprecated. Use names.
resources.names: Names, with the wildcards * and ?.
resources.namespaces: Names of namespaces, with the wildcards * and ?.
resources.annotations: Annotations that the object must have. Wildcards work in keys and values.
subjects: Users, groups and ServiceAccounts, of which the requester must be one.
subjects.kind: User, Group or ServiceAccount.
subjects.name: The name of the subject. Wildcards work.
subjects.namespace: The namespace of a ServiceAccount.
subjects.apiGroup: Accepted and ignored.
roles: Roles, each as namespace:name, of which the requester must have one.
clusterRoles: ClusterRoles of which the requester must have one, in the whole cluster or in the request's namespace.

# context
context: Further variables. Each entry has a name and one source, and is loaded when it is first read.
context.name: The name of the variable.
variable: A value that is written here, or computed from other variables.
variable.value: The value, which may have variables.
variable.jmesPath: An expression on value, or without that on the other variables.
variable.default: The value if jmesPath fails or finds nothing.
configMap: A ConfigMap, of which the variable has data and metadata.
configMap.name: The name of the ConfigMap.
configMap.namespace: Its namespace. A namespaced policy reads only its own, which is also the default.
apiCall: A call to the API server or to another service. Set one of urlPath and service.
apiCall.urlPath: A path of the API server, such as /api/v1/namespaces.
apiCall.method: GET (the default) or POST.
apiCall.data: The fields of the JSON body of a POST.
data.key: The name of the field.
data.value: Its value.
apiCall.jmesPath: An expression that is applied to the response.
apiCall.default: The value if the call fails.
service: A service that answers with JSON.
service.url: The URL to call.
service.caBundle: The CAs of the service's certificate, as PEM. By default, those of the system.
service.headers: Further HTTP headers.
headers.key: The name of the header.
headers.value: Its value.
globalReference: The data of a GlobalContextEntry. Only for a cluster-wide policy.
globalReference.name: ENTRY, or ENTRY.PROJECTION.
globalReference.jmesPath: An expression that is applied to the data.
imageRegistry: What a registry says of an image, such as its digest, its manifest and its configData.
imageRegistry.reference: The image.
imageRegistry.jmesPath: An expression that is applied to the image's data.

# Images
verifyImages: Checks of the signatures, attestations and digests of images.
imageReferences: The images that this entry is for, with the wildcards * and ?. Beside a digest, the tag is ignored.
skipImageReferences: Images among those that are not verified.
verifyImages.type: Cosign (the default) for signatures at tags, SigstoreBundle for what cosign 3 writes, or Notary.
attestors: Sets that must all hold. A set needs count of its entries, by default all. An entry has keys, certificates, keyless or a nested attestor.
attestations: Statements that the image must have.
attestations.name: The name under which the attestation is read.
attestations.type: The in-toto predicate type, or for Notary the artifact type.
predicateType: Deprecated. Use type.
attestations.conditions: Blocks of any and all that every statement of the type must meet. They see the predicate's fields, and image.
verifyImages.validate: Conditions on the named attestations.
mutateDigest: Whether a tag is pinned to the digest that was verified. The default is true.
verifyDigest: Whether an image must have a digest. The default is true.
required: Whether an image must have been verified. The default is true.
useCache: Whether an earlier verification of the same digest counts. The default is true.
verifyImages.repository: Where the signatures are, if not beside the image.
cosignOCI11: Whether to look for cosign's signatures among the referrers first.
verifyImages.image: Deprecated. Use imageReferences.
verifyImages.key: Deprecated. Use keys in attestors.
verifyImages.issuer: Deprecated. Use keyless in attestors.
verifyImages.subject: Deprecated. Use keyless in attestors.
verifyImages.roots: Deprecated. Use keyless in attestors.
verifyImages.additionalExtensions: Deprecated. Use keyless in attestors.
verifyImages.annotations: Deprecated. What a signature must hold, unless its attestor has annotations.
imageRegistryCredentials: How to log in to the registry.
credentials: How to log in to the registry.
secrets: Pull Secrets, as NAME in lintel's namespace or as NAMESPACE/NAME. A namespaced policy reads only its own.
providers: Any of default, amazon, azure, google and github. Only for a cluster-wide policy.
allowInsecureRegistry: Whether a registry at a public address may use plain HTTP.
matchImageReferences: The images that the policy is for. One entry must match. Without any, every image does.
matchImageReferences.glob: A pattern with *, ?, [a-z] and {a,b}.
matchImageReferences.expression: A CEL expression on ref, the image as it is written.
ImageValidatingPolicy.spec.images: Further lists of images, beside containers, initContainers and ephemeralContainers.
images.name: The key under images.
images.expression: A CEL expression that gives a list of images.
validationConfigurations: What is demanded of every matching image, beside the validations.
ImageValidatingPolicy.spec.attestors: Who may have signed. Each has a name, and one of cosign and notary.
intoto: An attestation that cosign signed.
intoto.type: Its predicate type.
referrer: A referrer that Notary signed.
referrer.type: Its artifact type.
manifests: The object must equal a YAML manifest that the attestors signed.
annotationDomain: The prefix of the annotations that hold the signature. The default is cosign.sigstore.dev.
manifests.repository: An image that holds the signed YAML, in place of the annotations.
dryRun: A second comparison, with what the API server would store for the signed manifest.
dryRun.enable: Whether to make it. lintel needs RBAC to create the kind.
dryRun.namespace: The namespace of the dry run. The default is the object's.
ignoreFields: Fields in which the object may differ from its manifest.
ignoreFields.fields: Dotted paths, with the wildcard *.
ignoreFields.objects: The objects that this is for. Without any, it is for all.
objects.group: The API group, with wildcards.
objects.version: The API version, with wildcards.
objects.kind: The kind, with wildcards.
objects.namespace: The namespace, with wildcards.
objects.name: The name, with wildcards.

# validate
rules.validate: A check. Set one of pattern, anyPattern, deny, foreach, podSecurity, assert, cel and manifests.
validate.message: What to say on a failure. It may have variables.
failureAction: Enforce denies the request, and Audit (the default) only reports.
failureActionOverrides: Other actions for some namespaces. The first entry that fits counts.
action: Enforce or Audit.
failureActionOverrides.namespaces: Names with wildcards. Without them and without a selector, every namespace.
validationFailureActionOverrides.namespaces: Names with wildcards. Without them and without a selector, every namespace.
allowExistingViolations: Whether an object that already failed the rule may be updated. The default is true.
pattern: What the object must look like. Values may have wildcards and operators, and keys may have anchors.
anyPattern: Patterns of which at least one must match.
deny: Fails if its conditions hold.
deny.conditions: Conditions of {key, operator, value} under any and all. Without any, the rule always fails.
assert: An assertion tree over object, oldObject, operation, admissionInfo and namespaceLabels.
validate.foreach: Checks for each element of a list.
foreach.list: A JMESPath expression without braces. Each element is in the variables element and elementIndex.
foreach.preconditions: Conditions of {key, operator, value} under any and all. Unless they hold, the element is skipped.
foreach.foreach: Loops inside this one, with the same fields.
elementScope: Whether patterns apply to the element and not to the object. By default they do if it is a map.
validate.podSecurity: Checks a Pod or a Pod template against the Pod Security Standards.
level: privileged, baseline or restricted.
podSecurity.version: The version of the standards, such as v1.30. The default is latest.
podSecurity.exclude: Violations that are allowed.
controlName: The name of a control, such as Capabilities or Host Ports.
exclude.images: With wildcards, the images whose containers may violate it. Without them, only the Pod's own fields may.
podSecurity.images: With wildcards, the images whose containers may violate it. Without them, only the Pod's own fields may.
restrictedField: The only field that may violate it, such as spec.containers[*].securityContext.privileged.
exclude.values: With wildcards, the values that restrictedField may have.
podSecurity.values: With wildcards, the values that restrictedField may have.
cel: Checks in CEL, as in a ValidatingAdmissionPolicy.
cel.expressions: Checks that must all be true.
cel.generate: Accepted and ignored. lintel enforces the rule itself, and writes no ValidatingAdmissionPolicy.
paramKind: The kind of the objects that expressions read as params.
paramKind.apiVersion: The group and version of that kind.
paramKind.kind: The name of that kind.
paramRef: Which objects of paramKind to use. The rule must pass for each.
paramRef.name: The name of one object. Set this or selector.
paramRef.namespace: Their namespace. By default, the request's.
parameterNotFoundAction: Allow or Deny, for when there is no such object.

# mutate
rules.mutate: A change. Set one of patchStrategicMerge, patchesJson6902 and foreach.
patchStrategicMerge: A part of an object, which is merged into it. Keys may have anchors, such as +(key) to add if absent.
patchesJson6902: A JSON Patch, as the YAML text of a list of operations.
mutate.foreach: Patches for each element of a list.
foreach.order: Ascending or Descending.
mutate.mutateExistingOnPolicyUpdate: Whether the rule also runs for existing triggers, when the policy is created or changed.
targets: Stored objects to patch in the background, in place of the request's. Each is in the variable target.
targets.apiVersion: The group and version of the targets.
targets.kind: Their kind, with an optional /subresource.
targets.namespace: Their namespace. Wildcards work, and empty means all.
targets.name: Their name. Wildcards work, and empty means all.
targets.preconditions: Conditions of {key, operator, value} under any and all. Unless they hold, the target is left alone.
uid: Accepted and ignored.

# generate
rules.generate: Creates objects after a trigger is stored. Set one of data, clone, cloneList and foreach.
generate.apiVersion: The group and version of the generated object.
foreach.apiVersion: The group and version of the generated object.
generate.kind: The kind of the generated object.
foreach.kind: The kind of the generated object.
generate.name: The name of the generated object.
foreach.name: The name of the generated object.
generate.namespace: The namespace of the generated object. It must be empty for a cluster-scoped kind.
foreach.namespace: The namespace of the generated object. It must be empty for a cluster-scoped kind.
generate.data: The content of the generated object, which may have variables.
foreach.data: The content of the generated object, which may have variables.
clone: An object of the same kind to copy.
clone.name: The name of the source.
clone.namespace: The namespace of the source.
cloneList: Several objects to copy under their own names.
cloneList.kinds: Their kinds, each as apiVersion/Kind.
cloneList.namespace: The namespace of the sources. It must be empty for cluster-scoped kinds.
generate.foreach: Generates objects for each element of a list.
generate.synchronize: Whether generated objects are restored, follow their source, and are deleted with their trigger.
generate.generateExisting: Whether the rule also runs for the triggers that exist already.
generate.orphanDownstreamOnPolicyDelete: true keeps synchronized objects when the rule is deleted, and false deletes them. If unset, only clones are kept.

# Cleanup policies
ClusterCleanupPolicy.spec.conditions: Conditions of {key, operator, value} under any and all, on the variable target. An object is deleted if they hold.

# PolicyException
PolicyException.spec: Which policies are lifted, and for what.
PolicyException.status: lintel writes none.
spec.exceptions: The policies and rules that are lifted.
exceptions.policyName: The exact name of a ClusterPolicy, or namespace/name of a Policy.
exceptions.ruleNames: Names with wildcards. They must also cover the autogen copies.
PolicyException.spec.conditions: Conditions of {key, operator, value} under any and all, which must hold as well.
PolicyException.spec.background: Whether background scans honour the exception. The default is true.
PolicyException.spec.podSecurity: If set, only these violations of a podSecurity rule are allowed.
policyRefs: The policies that are lifted.
policyRefs.kind: The kind of the policy, such as ValidatingPolicy.
policyRefs.name: Its exact name.
PolicyException.spec.matchConditions: CEL conditions that must all be true. Without any, the exception applies to every object.
spec.images: If set, the policy still runs, and reads these as exceptions.allowedImages.
allowedValues: If set, the policy still runs, and reads these as exceptions.allowedValues.
reportResult: What reports say of an exempted object. skip (the default) or pass.
expiresAt: An RFC 3339 time, after which the exception counts nowhere.
spec.properties: Notes for people, such as a ticket.
evaluationMode: Accepted and ignored.

# The kinds in CEL
matchConstraints: Which resources the policy is for.
resourceRules: Rules of which at least one must match.
excludeResourceRules: Rules of which none may match.
apiGroups: API groups. "" is the core group, and * is all.
apiVersions: Versions, or * for all.
resourceRules.resources: Plural names with an optional /subresource, or * for all.
excludeResourceRules.resources: Plural names with an optional /subresource, or * for all.
resourceNames: If set, only the objects of these names.
operations: Any of CREATE, UPDATE, DELETE and CONNECT, or * for all.
scope: Cluster, Namespaced, or * (the default) for both.
matchPolicy: Equivalent (the default) also matches a request for another version of the resource. Exact does not.
matchConditions: CEL conditions that must all be true for the policy to apply.
matchConditions.name: A name for the condition.
matchConditions.expression: A CEL expression that gives a bool.
celPreconditions.name: A name for the condition.
celPreconditions.expression: A CEL expression that gives a bool.
variables: Named values, each computed when an expression first reads variables.NAME.
variables.name: The name of the variable.
variables.expression: A CEL expression, which may read the variables before it.
validations: Checks that must all be true. Evaluation stops at the first that is not.
validations.expression: A CEL expression that is true for a good object.
expressions.expression: A CEL expression that is true for a good object.
validations.message: What to say if it is false.
expressions.message: What to say if it is false.
messageExpression: A CEL expression that gives the message, in place of message.
validations.reason: Accepted and ignored.
expressions.reason: Accepted and ignored.
validationActions: What a failure does. Deny (the default) denies the request, Warn warns, and Audit only reports.
auditAnnotations: Values that are added to the properties of each result in reports.
auditAnnotations.key: The name of the property.
valueExpression: A CEL expression that gives a string. An empty one is left out.
evaluation: When and how the policy is evaluated.
evaluation.admission: Evaluation for admission requests.
admission.enabled: Whether requests are evaluated. The default is true.
evaluation.background: Scans of existing objects, for reports.
background.enabled: Whether existing objects are scanned. The default is true.
mode: Kubernetes (the default), or JSON for payloads on the command line. lintel leaves Envoy and HTTP policies alone.
evaluation.skipBackgroundRequests: Whether the policy passes over what lintel writes for generate and mutate-existing rules. The default is true.
spec.autogen: Copies of a policy for Pods, for their controllers.
podControllers: The controllers that get a copy.
controllers: Plural names such as deployments. By default all built-in ones, and with an empty list none.
validatingAdmissionPolicy: Accepted and ignored. lintel enforces the policy itself.
validatingAdmissionPolicy.enabled: Accepted and ignored.
mutatingAdmissionPolicy: Accepted and ignored. lintel applies the policy itself.
mutatingAdmissionPolicy.enabled: Accepted and ignored.
conditionStatus: Whether the policy is in force.
conditionStatus.ready: Whether all conditions are True.
conditionStatus.message: The message of the first condition that is not.
conditionStatus.conditions: WebhookConfigured and RBACPermissionsGranted.
autogen.configs: The copies of the spec for Deployments, Jobs and the like.
status.generated: Always false, because lintel writes no native admission policy.

# MutatingPolicy
mutations: Changes, in order. Each sees the result of the one before in object.
patchType: ApplyConfiguration or JSONPatch.
applyConfiguration: A part of an object, which is merged into it.
applyConfiguration.expression: 'A CEL expression such as Object{spec: Object.spec{replicas: 2}}.'
jsonPatch: Operations of a JSON Patch.
jsonPatch.expression: 'A CEL expression such as [JSONPatch{op: "remove", path: "/spec/nodeName"}].'
reinvocationPolicy: Accepted and ignored.
mutateExisting: Changes to stored objects, in the background.
mutateExisting.enabled: Whether targets are changed for each trigger, and when the policy is created or changed.
evaluation.useServerSideApply: Whether an apply configuration may name an atomic list or map, which it then replaces whole.
targetMatchConstraints: The stored objects that mutateExisting changes. By default, those of matchConstraints.
targetMatchConstraints.expression: A CEL expression on the trigger, which gives one target or a list with items.
targetMatchConditions: CEL conditions on each target, which must all be true.
targetMatchConditions.name: A name for the condition.
targetMatchConditions.expression: A CEL expression that gives a bool. Its object is the target.

# GeneratingPolicy and DeletingPolicy
spec.generate: What to generate. Each entry has an expression or a template.
generate.expression: A CEL expression that calls generator.apply.
template: Objects as YAML text.
template.value: One or more YAML documents. Each goes to the namespace that it names.
interpolate: With cel, each (( EXPRESSION )) in a value is evaluated. The default is none.
evaluation.synchronize: Keeping generated objects in step with their trigger and their source.
synchronize.enabled: Whether generated objects are restored, follow their source, and are deleted with their trigger.
evaluation.generateExisting: Runs for the triggers that exist already.
generateExisting.enabled: Whether they are run when the policy is created or changed.
evaluation.orphanDownstreamOnPolicyDelete: What happens to synchronized objects when the policy is deleted.
orphanDownstreamOnPolicyDelete.enabled: Whether they are kept. Copies of other objects always are.
DeletingPolicy.spec.conditions: CEL conditions that must all be true for an object to be deleted. Without any, every match is deleted.
spec.conditions.name: A name for the condition.
spec.conditions.expression: A CEL expression that gives a bool.

# GlobalContextEntry
GlobalContextEntry.spec: The source of the data. Set one of kubernetesResource and apiCall.
GlobalContextEntry.status: lintel writes none.
kubernetesResource: Objects that lintel watches. The data is a list of them.
kubernetesResource.group: Their API group. It is empty for the core group.
kubernetesResource.version: Their version.
kubernetesResource.resource: Their plural name, such as deployments.
kubernetesResource.namespace: The only namespace to watch. Empty means all.
refreshInterval: How long a response is used, such as 30s. The default is 10m.
retryLimit: Accepted and ignored. After a failure, the next rule that reads the entry makes the call again.
projections: Parts of the data, which rules read as ENTRY.PROJECTION.
projections.name: The name of the projection.
projections.jmesPath: An expression that is applied to the data.

# ConfigurationPolicy
ConfigurationPolicy.spec.remediationAction: inform (the default) only reports. enforce also creates, changes and deletes objects.
spec.severity: How much a violation matters, such as low or critical. It is only reported.
ConfigurationPolicy.spec.namespaceSelector: The namespaces for templates of a namespaced kind that name none.
namespaceSelector.include: Names with wildcards, of which one must match.
namespaceSelector.exclude: Names with wildcards, of which none may match.
terminatingInclusion: Whether namespaces that are being deleted count. IfMatch, Never, or Default for the operator's choice.
object-templates: The objects that must or must not exist. Their strings may have Go templates.
object-templates-raw: A Go template whose output is the YAML of object-templates. Set only one of the two.
complianceType: musthave needs these fields, mustonlyhave exactly these fields, and mustnothave no such object.
metadataComplianceType: musthave or mustonlyhave, for labels and annotations alone.
objectDefinition: The object, or the part of it that matters.
object-templates.objectSelector: For a definition without a name, selects the objects that must each comply.
recreateOption: Whether enforce may delete and recreate an object. None (the default), IfRequired or Always.
recordDiff: Where differences are recorded. InStatus, Log or None. By default, secret values are hidden.
evaluationInterval: Evaluation at intervals, in place of watches.
evaluationInterval.compliant: The interval while the policy is compliant. A duration, watch (the default) or never.
evaluationInterval.noncompliant: The interval while it is not. A duration, watch (the default) or never.
pruneObjectBehavior: What enforce deletes once it is no longer wanted. None (the default), DeleteIfCreated or DeleteAll.
customMessage: Go templates for the compliance message.
customMessage.compliant: The message while the policy is compliant.
customMessage.noncompliant: The message while it is not.
status.compliant: Compliant, NonCompliant or Terminating.
compliancyDetails: The state and the message of each template.
history: The latest compliance messages.
lastEvaluated: When the policy was last evaluated with a new result.
lastEvaluatedGeneration: The metadata.generation of the policy at that time.
relatedObjects: The objects that were evaluated, each with its result.

# FinalizerPolicy
FinalizerPolicy.spec.remediationAction: inform (the default) only reports. enforce removes the finalizers.
FinalizerPolicy.spec.resource: The objects that have the finalizers.
resource.apiVersion: Their group and version.
resource.kind: Their kind.
finalizerPrefix: Only finalizers that start with this are considered.
owner: The objects that the finalizers name. A namespaced one is sought in the namespace of the finalizer's object.
owner.apiVersion: Their group and version.
owner.kind: Their kind.
nameAfter: The text in a finalizer that the owner's name follows. By default, the name follows the prefix.
markAnnotation: If set, each object is swept once and gets this annotation. Otherwise the sweep follows owners as they go.
orphanedCount: How many objects have a finalizer whose owner is gone.
wouldRemove: Up to 100 of those objects, with their finalizers.
removedCount: How many finalizers have been removed.
removed: The latest 100 removals.

# UpdateRequest
UpdateRequest.spec: The policy to run, and the request that triggered it.
UpdateRequest.spec.context: The requester and the admission request, without the data of a Secret.
UpdateRequest.spec.policy: The policy, as name or namespace/name.
UpdateRequest.spec.resource: The trigger.
UpdateRequest.spec.rule: The first of the rules in ruleContext.
deleteDownstream: Whether the trigger's generated objects are to be deleted.
requestType: The type of work, such as generate or mutate.
ruleContext: The rules to run, each with its trigger.
status.state: Pending, until lintel deletes the finished request.

# Reports
PolicyReport.scope: The object that the results are about.
summary: How many results there are of each sort.
summary.pass: Rules that the object complies with.
summary.fail: Rules that it violates.
summary.warn: Violations of policies that are not scored.
summary.error: Rules that could not be evaluated.
summary.skip: Rules that a precondition or an exception skipped.
results: One result for each policy and rule.
results.source: The family of the policy, such as kyverno or KyvernoValidatingPolicy.
results.policy: The policy, as name or namespace/name.
results.rule: The rule. It is empty for a policy without named rules.
results.result: pass, fail, warn, error or skip.
results.message: The reason for the result.
results.scored: If false, a failure of the policy counts as warn.
results.category: The policy's annotation policies.kyverno.io/category.
results.severity: The policy's annotation policies.kyverno.io/severity.
results.timestamp: When the result was first seen, in seconds since 1970.
results.properties: Further facts, such as the exceptions that applied.
