//! Image verification through the API server, with a real registry and real signatures.
//!
//! A test starts one [`Setup`], and each of its steps works in a namespace of its own, under a
//! policy of the same name. The policies match only images on loopback.

mod admission;
mod cel;
mod credentials;
mod manifests;
mod registries;
mod reports;
mod updates;
mod workloads;

use serde_json::Value;

use crate::harness::{Client, Installed};
use crate::support::images::{Format, Image, Registry, Signer, pod};
use crate::support::{assert_contains_all, indent, unindent};

const ALLOW_LOOPBACK: &str = "--set serviceCalls.allow={127.0.0.1/32}";

/// Demands a signature on the Pods of one namespace. Its one entry comes last, so that more fields
/// can be appended.
const SIGNATURE_POLICY: &str = r#"
    apiVersion: kyverno.io/v1
    kind: ClusterPolicy
    metadata:
      name: $NAME
    spec:
      background: false
      webhookConfiguration:
        failurePolicy: Fail
      rules:
        - name: signed
          match:
            any:
              - resources:
                  kinds: [Pod]
                  namespaces: [$NAME]
          verifyImages:
            - imageReferences: ["127.0.0.1:*"]
              failureAction: Enforce
              attestors:
                - entries:
                    - keys:
                        publicKeys: $KEY
                        rekor: {ignoreTlog: true}
"#;

/// A cluster, a registry, and two images in it.
struct Setup {
    cluster: Installed,
    registry: Registry,
    signer: Signer,
    signed: Image,
    unsigned: Image,
}

impl Setup {
    /// lintel may reach the registry.
    fn new() -> Self {
        Self::with_cluster(Installed::with_values(ALLOW_LOOPBACK))
    }

    fn with_cluster(cluster: Installed) -> Self {
        let registry = Registry::start();
        let signer = Signer::new();
        Self {
            signed: signer.sign(registry.push("app:signed"), Format::Tag),
            unsigned: registry.push("app:unsigned"),
            cluster,
            registry,
            signer,
        }
    }

    /// Creates a namespace, and returns a client that defaults to it.
    fn namespace(&self, name: &str) -> Client {
        self.cluster.kubectl(&format!("create namespace {name}"));
        let client = self.cluster.in_namespace(name);
        client.wait_for_field("serviceaccount default", "/metadata/name", "default");
        client
    }

    /// Puts a policy in force, with `name` for `$NAME` and the signer's public key for `$KEY`.
    #[track_caller]
    fn install(&self, name: &str, policy: &str) {
        let policy = self.signer.fill_in(policy).replace("$NAME", name);
        self.cluster.apply_and_wait_ready(&policy);
    }

    /// Creates a namespace, and puts a policy in force for it.
    #[track_caller]
    fn namespace_with(&self, name: &str, policy: &str) -> Client {
        let client = self.namespace(name);
        self.install(name, policy);
        client
    }
}

/// Returns [`SIGNATURE_POLICY`] with more fields in its entry of `verifyImages`.
fn signature_policy_with(fields: &str) -> String {
    unindent(SIGNATURE_POLICY) + &indent(fields, 10)
}

/// Returns the image of the first container of a Pod or a Pod template.
fn first_image(pod: &Value) -> &str {
    pod["spec"]["containers"][0]["image"].as_str().unwrap()
}

/// Asserts that a Pod with this image is admitted, and returns the Pod as it would be stored.
#[track_caller]
fn assert_admitted(client: &Client, image: &str) -> Value {
    let create = "create --dry-run=server -o json -f -";
    let output = client.try_kubectl_with_stdin(create, &pod("probe", &[image]));
    serde_json::from_str(&output.success()).unwrap()
}

/// Asserts that a Pod with this image is denied with all of `parts`, and returns the message.
#[track_caller]
fn assert_denied(client: &Client, image: &str, parts: &[&str]) -> String {
    let denial = client.dry_run(&pod("probe", &[image])).denial();
    assert_contains_all(&denial, parts);
    denial
}
