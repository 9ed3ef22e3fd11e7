//! Where the built-in kinds keep labels, selectors and the names of other objects.

use std::sync::LazyLock;

use lintel_object::kinds::{Gvk, KindSelector};
use serde_json::{Map, Value};

/// A path through maps and every item of a list, in the objects of a kind.
pub struct Field {
    kind: Option<KindSelector>,
    /// A key that ends in `[]` is a list, which is never made.
    keys: Vec<String>,
    creates: bool,
}

impl Field {
    /// `kind` is written as in a policy. `~1` in `path` is a `/` within a key.
    fn new(kind: &str, path: &str) -> Self {
        let keys = path.split('/').map(|key| key.replace("~1", "/")).collect();
        Self {
            kind: KindSelector::parse(kind),
            keys,
            creates: false,
        }
    }

    fn creating(kind: &str, path: &str) -> Self {
        Self {
            creates: true,
            ..Self::new(kind, path)
        }
    }

    pub fn is_in(&self, gvk: Gvk) -> bool {
        self.kind
            .as_ref()
            .is_some_and(|it| (it.kind == gvk.kind || it.kind == "*") && it.names_kind(gvk))
    }

    pub fn starts_with(&self, key: &str) -> bool {
        self.keys.first().is_some_and(|first| first == key)
    }

    /// Calls `change` on each value at the path, and on each item if that is a list.
    pub fn visit(&self, object: &mut Value, change: &mut dyn FnMut(&mut Value)) {
        if self.is_in(Gvk::of(object)) {
            self.descend(object, &self.keys, change);
        }
    }

    fn descend(&self, here: &mut Value, keys: &[String], change: &mut dyn FnMut(&mut Value)) {
        match (here, keys.split_first()) {
            (Value::Array(items), _) => {
                for item in items.iter_mut() {
                    self.descend(item, keys, change);
                }
            }
            (here, None) => change(here),
            (Value::Object(map), Some((key, rest))) => {
                let list = key.strip_suffix("[]");
                if self.creates && list.is_none() && map.get(key).is_none_or(Value::is_null) {
                    map.insert(key.clone(), Map::new().into());
                }
                if let Some(below) = map.get_mut(list.unwrap_or(key)) {
                    self.descend(below, rest, change);
                }
            }
            _ => {}
        }
    }
}

fn template_metadata(stateful_sets: &str, map: &str) -> Vec<Field> {
    let kinds = [
        "v1/ReplicationController",
        "Deployment",
        "ReplicaSet",
        "DaemonSet",
        stateful_sets,
        "batch/*/Job",
    ];
    let templates = kinds.map(|kind| (kind, "spec/template/metadata"));
    let cron_jobs = [
        "spec/jobTemplate/metadata",
        "spec/jobTemplate/spec/template/metadata",
    ];
    let places = templates
        .into_iter()
        .chain(cron_jobs.map(|path| ("batch/*/CronJob", path)));
    places
        .map(|(kind, path)| Field::creating(kind, &format!("{path}/{map}")))
        .collect()
}

pub static OWN_LABELS: LazyLock<[Field; 1]> =
    LazyLock::new(|| [Field::creating("*", "metadata/labels")]);

pub static ANNOTATIONS: LazyLock<Vec<Field>> = LazyLock::new(|| {
    let mut fields = template_metadata("StatefulSet", "annotations");
    fields.push(Field::creating("*", "metadata/annotations"));
    fields
});

pub static TEMPLATE_LABELS: LazyLock<Vec<Field>> = LazyLock::new(|| {
    let mut fields = template_metadata("apps/*/StatefulSet", "labels");
    fields.push(Field::creating(
        "apps/*/StatefulSet",
        "spec/volumeClaimTemplates[]/metadata/labels",
    ));
    fields
});

pub static SELECTORS: LazyLock<Vec<Field>> = LazyLock::new(|| {
    let mut fields = vec![
        Field::creating("v1/Service", "spec/selector"),
        Field::creating("v1/ReplicationController", "spec/selector"),
        Field::new("batch/*/Job", "spec/selector/matchLabels"),
        Field::new(
            "batch/*/CronJob",
            "spec/jobTemplate/spec/selector/matchLabels",
        ),
        Field::new("policy/*/PodDisruptionBudget", "spec/selector/matchLabels"),
    ];
    for kind in [
        "Deployment",
        "ReplicaSet",
        "DaemonSet",
        "apps/*/StatefulSet",
    ] {
        fields.push(Field::creating(kind, "spec/selector/matchLabels"));
    }
    for peers in ["spec", "spec/ingress/from", "spec/egress/to"] {
        fields.push(Field::new(
            "networking.k8s.io/*/NetworkPolicy",
            &format!("{peers}/podSelector/matchLabels"),
        ));
    }
    let mut terms = vec!["topologySpreadConstraints".to_owned()];
    for affinity in ["podAffinity", "podAntiAffinity"] {
        terms.push(format!(
            "affinity/{affinity}/preferredDuringSchedulingIgnoredDuringExecution/podAffinityTerm"
        ));
        terms.push(format!(
            "affinity/{affinity}/requiredDuringSchedulingIgnoredDuringExecution"
        ));
    }
    for kind in ["apps/*/Deployment", "apps/*/StatefulSet"] {
        let field = |term| {
            Field::new(
                kind,
                &format!("spec/template/spec/{term}/labelSelector/matchLabels"),
            )
        };
        fields.extend(terms.iter().map(field));
    }
    fields
});

/// The fields beside `metadata.namespace` that hold an object's own namespace.
pub static NAMESPACES: LazyLock<[Field; 3]> = LazyLock::new(|| {
    let conversion = "spec/conversion/webhook/clientConfig/service/namespace";
    [
        Field::creating("v1/Namespace", "metadata/name"),
        Field::creating(
            "apiregistration.k8s.io/*/APIService",
            "spec/service/namespace",
        ),
        Field::new(
            "apiextensions.k8s.io/*/CustomResourceDefinition",
            conversion,
        ),
    ]
});

/// Each field that names another object, with that object's kind.
pub static REFERENCES: LazyLock<Vec<(KindSelector, Field)>> = LazyLock::new(|| {
    let mut fields = Vec::new();
    let mut add = |target: &str, kind: &str, path: &str| {
        fields.extend(KindSelector::parse(target).map(|target| (target, Field::new(kind, path))));
    };
    let with_template =
        ["Deployment", "DaemonSet", "StatefulSet", "Job"].map(|kind| (kind, "spec/template/spec"));
    let common = [
        &with_template[..],
        &[("CronJob", "spec/jobTemplate/spec/template/spec")],
    ]
    .concat();
    let mounting = [
        ("v1/Pod", "spec"),
        ("PodTemplate", "template/spec"),
        ("ReplicaSet", "spec/template/spec"),
    ];
    for (kind, pod) in common.iter().chain(&mounting) {
        for (target, word, volume) in [
            ("v1/ConfigMap", "configMap", "name"),
            ("v1/Secret", "secret", "secretName"),
        ] {
            add(target, kind, &format!("{pod}/volumes/{word}/{volume}"));
            add(
                target,
                kind,
                &format!("{pod}/volumes/projected/sources/{word}/name"),
            );
            for containers in ["containers", "initContainers"] {
                add(
                    target,
                    kind,
                    &format!("{pod}/{containers}/env/valueFrom/{word}KeyRef/name"),
                );
                add(
                    target,
                    kind,
                    &format!("{pod}/{containers}/envFrom/{word}Ref/name"),
                );
            }
        }
        add("v1/Secret", kind, &format!("{pod}/imagePullSecrets/name"));
    }
    for (kind, pod) in common.iter().chain(&[
        ("Pod", "spec"),
        ("ReplicationController", "spec/template/spec"),
    ]) {
        add(
            "v1/ServiceAccount",
            kind,
            &format!("{pod}/serviceAccountName"),
        );
        add(
            "v1/PersistentVolumeClaim",
            kind,
            &format!("{pod}/volumes/persistentVolumeClaim/claimName"),
        );
        add(
            "scheduling.k8s.io/v1/PriorityClass",
            kind,
            &format!("{pod}/priorityClassName"),
        );
    }
    for (targets, kinds, paths) in OTHER_REFERENCES {
        for (target, kind) in targets
            .split(' ')
            .flat_map(|target| kinds.split(' ').map(move |kind| (target, kind)))
        {
            for path in paths.split(' ') {
                add(target, kind, path);
            }
        }
    }
    fields
});

/// What is named, by which kinds, and where. Each is a list with spaces between.
const OTHER_REFERENCES: [(&str, &str, &str); 22] = [
    (
        "Deployment ReplicationController ReplicaSet StatefulSet",
        "HorizontalPodAutoscaler",
        "spec/scaleTargetRef/name",
    ),
    ("v1/ConfigMap", "Node", "spec/configSource/configMap"),
    (
        "v1/ConfigMap v1/Secret",
        "Role ClusterRole",
        "rules/resourceNames",
    ),
    (
        "v1/ConfigMap",
        "Ingress",
        "metadata/annotations/nginx.ingress.kubernetes.io~1fastcgi-params-configmap",
    ),
    (
        "v1/Secret",
        "Ingress",
        "spec/tls/secretName metadata/annotations/ingress.kubernetes.io~1auth-secret \
         metadata/annotations/nginx.ingress.kubernetes.io~1auth-secret \
         metadata/annotations/nginx.ingress.kubernetes.io~1auth-tls-secret",
    ),
    ("v1/Secret", "ServiceAccount", "imagePullSecrets/name"),
    (
        "v1/Secret",
        "StorageClass",
        "parameters/secretName parameters/adminSecretName parameters/userSecretName parameters/secretRef",
    ),
    (
        "v1/Secret",
        "serving.knative.dev/v1/Service",
        "spec/template/spec/containers/env/valueFrom/secretKeyRef/name",
    ),
    ("v1/Secret", "PersistentVolume", "spec/azureFile/secretName"),
    ("v1/Service", "apps/*/StatefulSet", "spec/serviceName"),
    (
        "v1/Service",
        "Ingress",
        "spec/rules/http/paths/backend/serviceName spec/backend/serviceName \
         spec/rules/http/paths/backend/service/name spec/defaultBackend/service/name",
    ),
    (
        "v1/Service",
        "apiregistration.k8s.io/*/APIService",
        "spec/service/name",
    ),
    (
        "v1/Service",
        "admissionregistration.k8s.io/*/ValidatingWebhookConfiguration",
        "webhooks/clientConfig/service",
    ),
    (
        "v1/Service",
        "admissionregistration.k8s.io/*/MutatingWebhookConfiguration",
        "webhooks/clientConfig/service",
    ),
    (
        "rbac.authorization.k8s.io/*/Role",
        "rbac.authorization.k8s.io/*/RoleBinding",
        "roleRef/name",
    ),
    (
        "rbac.authorization.k8s.io/*/ClusterRole",
        BINDINGS,
        "roleRef/name",
    ),
    ("v1/ServiceAccount", BINDINGS, "subjects"),
    (
        "v1/PersistentVolume",
        "PersistentVolumeClaim",
        "spec/volumeName",
    ),
    ("v1/PersistentVolume", "ClusterRole", "rules/resourceNames"),
    (
        "storage.k8s.io/v1/StorageClass",
        "PersistentVolume PersistentVolumeClaim",
        "spec/storageClassName",
    ),
    (
        "storage.k8s.io/v1/StorageClass",
        "StatefulSet",
        "spec/volumeClaimTemplates/spec/storageClassName",
    ),
    (
        "admissionregistration.k8s.io/*/ValidatingAdmissionPolicy",
        "admissionregistration.k8s.io/*/ValidatingAdmissionPolicyBinding",
        "spec/policyName",
    ),
];
const BINDINGS: &str =
    "rbac.authorization.k8s.io/*/RoleBinding rbac.authorization.k8s.io/*/ClusterRoleBinding";
