{{- define "lintel.selector" -}}
app.kubernetes.io/component: admission-controller
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/part-of: {{ ternary "kyverno" "lintel" .Values.inKyvernosPlace }}
{{- end }}

{{/* Roles carry these alone: with the selector's labels they would be aggregated. */}}
{{- define "lintel.origin" -}}
app.kubernetes.io/name: lintel
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "lintel.labels" -}}
{{ include "lintel.selector" . }}
{{ include "lintel.origin" . }}
{{- end }}

{{/* Takes the root, what follows the release's name, and any further labels. */}}
{{- define "lintel.metadata" -}}
{{- $root := first . -}}
metadata:
  name: {{ print $root.Release.Name (index . 1) | quote }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels:
    {{- $labels := include "lintel.labels" $root | fromYaml }}
    {{- range slice . 2 }}{{ $labels = merge $labels . }}{{ end }}
    {{- toYaml $labels | nindent 4 }}
{{- end }}

{{- define "lintel.serviceAccount" -}}
{{ .Values.serviceAccount.name | default .Release.Name }}
{{- end }}

{{/* The Secret that someone else keeps current, if there is one. */}}
{{- define "lintel.foreignSecret" -}}
{{ .Values.certificates.secretName | default (ternary (print .Release.Name "-issued-tls") "" .Values.certificates.certManager.enabled) }}
{{- end }}

{{/* The Secret with the webhook's certificate, whoever keeps it. */}}
{{- define "lintel.tlsSecret" -}}
{{ include "lintel.foreignSecret" . | default (print .Release.Name "-tls") }}
{{- end }}

{{/* Takes the root, the binding's name after the release's, and the ClusterRole. */}}
{{- define "lintel.binding" -}}
{{- $root := first . -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "{{ $root.Release.Name }}:{{ index . 1 }}"
  labels: {{- include "lintel.origin" $root | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ last . | quote }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "lintel.serviceAccount" $root | quote }}
    namespace: {{ $root.Release.Namespace | quote }}
{{- end }}

{{- define "lintel.image" -}}
"{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
{{- end }}
