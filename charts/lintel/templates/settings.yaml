{{- $config := .Values.config }}
{{- $filters := list }}
{{- range $filter := $config.resourceFilters }}
  {{- $namespace := splitList "," $filter | rest | first }}
  {{- if not (or (has $filter $config.resourceFiltersExclude) (has $namespace $config.resourceFiltersExcludeNamespaces)) }}
    {{- $filters = append $filters $filter }}
  {{- end }}
{{- end }}
{{- $filters = concat $filters $config.resourceFiltersInclude }}
{{- range append $config.resourceFiltersIncludeNamespaces .Release.Namespace }}
  {{- $filters = append $filters (printf "[*/*,%s,*]" .) }}
{{- end }}
{{- /* No policy may stand in the way of an upgrade. */}}
{{- range regexFindAll "(?m)^kind: ClusterRole.*\nmetadata:\n  name: .*" (include (print .Template.BasePath "/rbac.yaml") .) -1 }}
  {{- $object := fromYaml . }}
  {{- $filters = append $filters (printf "[%s,*,%s]" $object.kind $object.metadata.name) }}
{{- end }}
{{- if $config.create -}}
apiVersion: v1
kind: ConfigMap
{{ include "lintel.metadata" (list . "") }}
data:
  updateRequestThreshold: {{ int $config.updateRequestThreshold | quote }}
  resourceFilters: |-
    {{- tpl (join "\n" $filters) . | nindent 4 }}
  {{- range $key, $names := pick $config "excludeGroups" "excludeUsernames" "excludeRoles" "excludeClusterRoles" }}
  {{ $key }}: {{ join "," $names | quote }}
  {{- end }}
  {{- range $key, $value := pick $config "webhooks" "matchConditions" "webhookAnnotations" "webhookLabels" }}
  {{ $key }}: {{ toJson $value | quote }}
  {{- end }}
  {{- range $key, $value := pick $config "defaultRegistry" "enableDefaultRegistryMutation" "generateSuccessEvents" "successEventActions" "recordMutations" }}
  {{ $key }}: {{ quote $value }}
  {{- end }}
{{- end }}
