{{- $release := .Release.Name -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "lintel.serviceAccount" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "lintel.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "lintel.metadata" (list . "") }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, create, update, patch, delete]}
  - {apiGroups: [kyverno.io], resources: [updaterequests], verbs: [get, list, watch, create, update, delete]}
  - {apiGroups: [kyverno.io], resources: [updaterequests/status], verbs: [patch]}
  # Policies choose the names of their pull Secrets and keys, so these cannot be named here.
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
  # The ledger takes as many ConfigMaps as it needs, so they cannot be named here.
  - {apiGroups: [""], resources: [configmaps], verbs: [create, patch]}
  {{- with include "lintel.foreignSecret" . }}
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ quote . }}], verbs: [list, watch]}
  {{- else }}
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ $release }}-tls], verbs: [get, list, watch, update]}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "lintel.metadata" (list . "") }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $release }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "lintel.serviceAccount" . | quote }}, namespace: {{ quote .Release.Namespace }}}
---
# It also owns the webhook configurations, Leases and certificates that lintel makes, so they go when it does.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "{{ $release }}:webhook"
  labels: {{- include "lintel.origin" . | nindent 4 }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [get, list, watch, create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames:
      {{- range list "resource-mutating" "resource-validating" "policy-mutating" "policy-validating" "verify-mutating" "exception-validating" "global-context-validating" "cel-exception-validating" "cel-policy-validating" "cleanup-validating" "ttl-validating" "finalizer-policy-validating" "configuration-policy-validating" }}
      - {{ $release }}-{{ . }}-webhook-cfg
      {{- end }}
    verbs: [update, delete]
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: ["{{ $release }}:webhook"], verbs: [get]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterrolebindings, rolebindings], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [configmaps, namespaces], verbs: [get, list, watch]}
  {{- if .Values.rbac.readImagePullSecrets }}
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
  {{- end }}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, list]}
  # To find stored policies of kinds that lintel does not run, including those of a later Kyverno.
  - {apiGroups: [kyverno.io, policies.kyverno.io], resources: ["*"], verbs: [list]}
  - apiGroups: [kyverno.io]
    resources: [clusterpolicies, policies, policyexceptions, globalcontextentries, cleanuppolicies, clustercleanuppolicies]
    verbs: [get, list, watch]
  - apiGroups: [kyverno.io]
    resources: [clusterpolicies/status, policies/status, cleanuppolicies/status, clustercleanuppolicies/status]
    verbs: [patch]
  - {apiGroups: [policies.kyverno.io], resources: [policyexceptions], verbs: [get, list, watch]}
  {{- range list "validating" "imagevalidating" "mutating" "generating" "deleting" }}
  - {apiGroups: [policies.kyverno.io], resources: [{{ . }}policies, namespaced{{ . }}policies], verbs: [get, list, watch]}
  - {apiGroups: [policies.kyverno.io], resources: [{{ . }}policies/status, namespaced{{ . }}policies/status], verbs: [patch]}
  {{- end }}
  - {apiGroups: [lintel.dev], resources: [finalizerpolicies], verbs: [get, list, watch]}
  - {apiGroups: [lintel.dev], resources: [finalizerpolicies/status], verbs: [patch]}
  - {apiGroups: [policy.open-cluster-management.io], resources: [configurationpolicies], verbs: [get, list, watch, patch]}
  - {apiGroups: [policy.open-cluster-management.io], resources: [configurationpolicies/status], verbs: [patch]}
  - {apiGroups: [wgpolicyk8s.io], resources: [policyreports, clusterpolicyreports], verbs: [get, list, create, update, delete]}
  - {apiGroups: [openreports.io], resources: [reports, clusterreports], verbs: [get, list, create, update, delete]}
---
{{ include "lintel.binding" (list . "webhook" (print $release ":webhook")) }}
{{- range $role, $verbs := dict "writable" "create, update, patch, delete" "deletable" "delete" "tidiable" "patch" }}
{{- with and (not $.Values.shadow) (get $.Values.rbac $role) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "{{ $release }}:{{ $role }}"
  labels:
    {{- include "lintel.origin" $ | nindent 4 }}
    {{- if eq $role "deletable" }}
    rbac.kyverno.io/aggregate-to-cleanup-controller: "true"
    {{- end }}
rules:
  {{- range . }}
  - {apiGroups: {{ toJson .apiGroups }}, resources: {{ toJson .resources }}, verbs: [get, list, watch, {{ $verbs }}]}
  {{- end }}
---
{{ include "lintel.binding" (list $ $role (print $release ":" $role)) }}
{{- end }}
{{- end }}
{{- if .Values.rbac.view }}
---
{{ include "lintel.binding" (list . "view" "view") }}
{{- end }}
{{- range list "admission" "background" "reports" "cleanup" }}
---
# Kyverno has an account for each of these. lintel's one account holds what is granted to any, by either scheme of labels.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "{{ $release }}:{{ . }}-controller"
  labels: {{- include "lintel.origin" $ | nindent 4 }}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {rbac.kyverno.io/aggregate-to-{{ . }}-controller: "true"}
    - matchLabels: {{- merge (dict "app.kubernetes.io/component" (print . "-controller")) (include "lintel.selector" $ | fromYaml) | toYaml | nindent 8 }}
---
{{ include "lintel.binding" (list $ (print . "-controller") (print $release ":" . "-controller")) }}
{{- $account := print $release "-" . "-controller" }}
{{- if and $.Values.inKyvernosPlace (ne $account (include "lintel.serviceAccount" $)) }}
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ quote $.Release.Namespace }}}
---
# Nothing runs as it, but policies may ask what it may do.
apiVersion: v1
kind: ServiceAccount
{{ include "lintel.metadata" (list $ (print "-" . "-controller")) }}
automountServiceAccountToken: false
{{- end }}
{{- end }}
{{- if .Values.rbac.userRoles }}
{{- range $role, $verbs := dict "view" "get, list, watch" "admin" "get, list, watch, create, update, patch, delete" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "{{ $release }}:rbac:{{ $role }}:policies"
  labels:
    {{- include "lintel.origin" $ | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  - {apiGroups: [kyverno.io], resources: [clusterpolicies, policies, cleanuppolicies], verbs: [{{ $verbs }}]}
  {{- range list "validating" "imagevalidating" "mutating" "generating" "deleting" }}
  - {apiGroups: [policies.kyverno.io], resources: [{{ . }}policies, namespaced{{ . }}policies], verbs: [{{ $verbs }}]}
  {{- end }}
  # Whoever could write an exception could lift the cluster's policies.
  - {apiGroups: [policies.kyverno.io], resources: [policyexceptions], verbs: [get, list, watch]}
  - {apiGroups: [wgpolicyk8s.io, openreports.io], resources: [policyreports, reports], verbs: [get, list, watch]}
  - {apiGroups: [kyverno.io], resources: [updaterequests], verbs: [get, list, watch]}
{{- end }}
{{- end }}
