{{- $values := .Values }}
{{- if and $values.uninstallHook.enabled (not $values.shadow) -}}
apiVersion: batch/v1
kind: Job
{{ include "lintel.metadata" (list . "-uninstall") }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    metadata:
      {{- /* Without the selector's labels, so that the Service sends it no review. */}}
      labels: {{- include "lintel.origin" . | nindent 8 }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ include "lintel.serviceAccount" . | quote }}
      {{- $settings := pick $values "priorityClassName" "nodeSelector" "tolerations" }}
      {{- range $field, $setting := merge $settings (dict "securityContext" $values.podSecurityContext "imagePullSecrets" $values.image.pullSecrets) }}
      {{- with $setting }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: uninstall
          image: {{ include "lintel.image" . }}
          imagePullPolicy: {{ $values.image.pullPolicy }}
          args:
            - uninstall
            - --in-cluster
            - --release={{ .Release.Name }}
            - --namespace={{ .Release.Namespace }}
            {{- range $values.configurationPolicies.namespaces }}
            - --configuration-policy-namespaces={{ . }}
            {{- end }}
          resources: {{- toYaml $values.resources | nindent 12 }}
          securityContext: {{- toYaml $values.securityContext | nindent 12 }}
{{- end }}
