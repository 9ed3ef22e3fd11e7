# Rancher puts a finalizer such as grb-sync_c-x7k2p on each GlobalRoleBinding, one for each cluster. Once that cluster
# is deleted, nothing removes it, and the binding can never go.
apiVersion: lintel.dev/v1alpha1
kind: FinalizerPolicy
metadata:
  name: rancher-global-role-bindings
spec:
  # inform, the default, only reports.
  remediationAction: enforce
  resource: {apiVersion: management.cattle.io/v3, kind: GlobalRoleBinding}
  finalizerPrefix: clusterscoped.controller.cattle.io/
  owner: {apiVersion: management.cattle.io/v3, kind: Cluster, nameAfter: _}
  # Sweeps each binding once. Without it, the sweep follows clusters as they go.
  markAnnotation: field.cattle.io/grbUpgrade
