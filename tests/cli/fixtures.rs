//! Manifests that many tests use.

pub const BARE_POD: &str = r#"
    apiVersion: v1
    kind: Pod
    metadata:
      name: web
      namespace: shop
"#;

pub const TEAM_NAMESPACE: &str = r#"
    apiVersion: v1
    kind: Namespace
    metadata:
      name: team-a
"#;
