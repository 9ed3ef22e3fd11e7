//! A webhook that holds up one write for as long as a test needs.

use std::net::TcpListener;

use super::{ControlPlane, eventually};

pub struct Gate(TcpListener);

impl Gate {
    /// For an operation on the ConfigMap whose label `gate` is `name`.
    pub fn before(operation: &str, name: &str, cluster: &ControlPlane) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let address = listener.local_addr().unwrap();
        let configuration = format!(
            "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {{name: {name}}}
webhooks:
  - name: gate.example.com
    clientConfig: {{url: 'https://{address}'}}
    failurePolicy: Ignore
    timeoutSeconds: 30
    sideEffects: None
    admissionReviewVersions: [v1]
    objectSelector: {{matchLabels: {{gate: {name}}}}}
    rules: [{{apiGroups: [''], apiVersions: [v1], operations: [{operation}], resources: [configmaps]}}]"
        );
        cluster.apply(&configuration).ok();
        Self(listener)
    }

    /// Waits for the write, and lets it through after `work`.
    pub fn meanwhile(self, work: impl FnOnce()) {
        let _connection = eventually("the write", || self.0.accept().ok());
        work();
        drop(self);
    }
}
